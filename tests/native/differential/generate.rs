//! Random functions of ordinary C, with no undefined behaviour. Each has globals of its own, which last between calls.

use fastrand::Rng;

pub const PRELUDE: &str = r#"
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define HELPER static __attribute__((noinline))
#define REST ...
struct node { struct node *next; uint32_t value; const char *name; };
struct point { int16_t x, y; uint8_t tag; uint32_t weights[5]; };
int note(const char *text, uint32_t number);
void fill(char *to, uint32_t count);
uint64_t widen(uint32_t number);
"#;

/// Each has what it needs at file scope, and its code. `@` makes a name unique, `$` is an expression, `#` a constant,
/// `~` a variable to assign to, and `...` further statements.
const STATEMENTS: &[(&str, &str)] = &[
    ("", "~ = $;"),
    ("", "if ($ < $) { ... } else { ... }"),
    ("", "if ((int32_t)$ > (int32_t)$ && $ % 3) { ... }"),
    ("", "for (uint32_t i@ = 0, n@ = $ & 7; i@ < n@; i@++) { r += i@; ... }"),
    ("", "for (int i@ = 0; i@ < 40 && buffer[i@] != ($ & 15); i@++) r = r * 33 + buffer[i@];"),
    (
        "",
        "switch ($ % 8) { case 0: r += $; break; case 1: r ^= $; case 2: a -= $; break; case 3: b *= 5; break; case 4: ... break; case 6: r = -r; break; default: r++; }",
    ),
    (
        "",
        "for (int i = 0; i < 6; i++) switch (buffer[i] & 7) { case 0: r += a; break; case 1: r ^= #; break; case 2: r *= 3; break; case 3: r -= b; break; case 4: r >>= 1; break; case 5: r = -r; }",
    ),
    ("", "buffer[$ & 63] = $;"),
    ("", "{ uint32_t word; memcpy(&word, buffer + $ % 60, 4); ~ ^= word; }"),
    ("", "{ uint64_t wide = (uint64_t)$ * $ + #; ~ += wide >> 32; r ^= (int32_t)($ >> 1) / (int32_t)($ % 9 + 1); }"),
    ("static uint32_t count@ = #;", "r += count@; count@ = count@ * 3 + $;"),
    ("static int ready@; static uint32_t key@;", "if (!ready@) ready@ = 1, key@ = $; r ^= key@;"),
    ("static const uint16_t table@[9] = {#, #, #, #, #, #, #, #, #};", "~ += table@[$ % 9];"),
    ("static uint32_t left@[4] = {#, 2}, right@[6] = {#};", "left@[$ & 3] += right@[$ % 6]++; r += left@[$ & 3];"),
    ("static uint8_t grid@[3][5];", "grid@[$ % 3][$ % 5] += $; r += grid@[1][$ % 5];"),
    (
        "static int states@[3];",
        "for (int i = 0; i < 3; i++) switch (states@[i]) { case 0: r += a; states@[i] = 1 + (b >> i & 1); break; case 1: r ^= #; states@[i] = 3; break; case 2: r *= 7; states@[i] = 4; break; case 3: r -= b; states@[i] = 2; break; case 4: r += i; states@[i] = 0; }",
    ),
    ("", "*name = $ & 1 ? \"granted @\" : \"denied\";"),
    (
        "static const char *const names@[] = {\"zero\", \"one\", \"two @\", \"\"};",
        "*name = names@[$ & 3]; r += **name;",
    ),
    ("static const char *last@ = \"first\";", "*name = last@; if ($ & 2) last@ = \"later @\";"),
    ("", "r += \"0123456789abcdef\"[$ & 15] + strlen(*name);"),
    (
        "static char text@[16] = \"ab-12+c\";",
        "for (char *c = text@; *c; c++) if (*c == '-') r += 100; else if (*c == '+') r *= 3; else if (*c <= '9') r = r * 10 + *c; else r ^= *c; text@[$ % 7] = \"-+7x\"[$ & 3];",
    ),
    (
        "static uint32_t ring@[5], *cursor@ = ring@;",
        "*cursor@++ = $; if (cursor@ == ring@ + 5) cursor@ = ring@; r += *cursor@ + (cursor@ - ring@);",
    ),
    (
        "static uint32_t one@ = #, other@;",
        "{ uint32_t *p = $ & 4 ? &one@ : $ & 1 ? &other@ : &b; *p += $; r += one@ ^ other@; }",
    ),
    (
        "static struct node tail@ = {0, #, \"tail\"}, middle@ = {&tail@, #, \"middle\"}, head@ = {&middle@, 3, \"head\"};",
        "for (struct node *n = &head@; n; n = n->next) if ((n->value += $) & 1) *name = n->name;",
    ),
    (
        "static struct point points@[3] = {{1, -2, 3}};",
        "{ struct point *p = &points@[$ % 3]; p->x += p->tag++; p->weights[$ % 5] += $; r += points@[0].x + p->weights[2]; }",
    ),
    ("", "{ uint32_t local[7]; for (int i = 0; i < 7; i++) local[i] = $ + i; local[$ % 7] ^= #; r += local[$ % 7]; }"),
    ("", "{ struct point p = {$, $, 1, {#, #}}, q = p; q.weights[$ % 5]++; r += q.x + q.y + q.weights[$ % 5]; }"),
    (
        "",
        "{ uint32_t stack[12], n = 0; stack[n++] = $; for (int i = 0; i < 10; i++) if (buffer[i] & 1) stack[n++] = buffer[i]; else if (n > 1) n--, stack[n - 1] += stack[n]; r += stack[n - 1]; }",
    ),
    (
        "",
        "{ char digits[12], *p = digits + 12; uint32_t n = $; *--p = 0; do *--p = '0' + n % 10; while (n /= 10); r += note(p, digits + 12 - p); }",
    ),
    (
        "",
        "{ char text[40]; r += snprintf(text, sizeof text, \"%u-%s-%llx\", $, *name, (unsigned long long)$ << 20); r += text[1]; puts(text); }",
    ),
    ("", "{ char text[9] = {0}; fill(text, $ & 7); r += text[0] + text[5]; }"),
    ("static char line@[9];", "fill(line@, $ & 7); r += line@[$ & 7];"),
    ("", "~ += note($ & 1 ? \"odd\" : \"even @\", $);"),
    ("", "r += widen($) >> 29;"),
    ("", "{ uint32_t *block = calloc(4, 4); if (block) { block[$ & 3] = $; r += block[$ & 3]; free(block); } }"),
    ("", "memmove(buffer + ($ & 7), buffer + 4, $ & 31); r += !memcmp(buffer, \"key\", 3);"),
    (
        "HELPER uint32_t mix@(uint32_t a, uint32_t b, uint32_t r) { return $ + $; }",
        "~ = mix@($, $, r) ^ mix@(b, #, $);",
    ),
    (
        "HELPER void swap@(uint32_t *x, uint32_t *y) { uint32_t t = *x; *x = *y + #; *y = t; }",
        "swap@(&a, $ & 1 ? &b : &r);",
    ),
    (
        "HELPER uint32_t many@(uint32_t a, uint8_t b, int16_t c, uint64_t d, uint32_t e, uint32_t f, uint32_t g, uint32_t r) { return $ + c * 3u + (d >> 30) + (e ^ f) - g; }",
        "r = many@($, $, $, (uint64_t)$ << 9, #, a, $, r);",
    ),
    (
        "HELPER struct point make@(uint32_t a) { struct point p = {a, a >> 3, 7, {a, #}}; return p; }",
        "{ struct point p = make@($); r += p.y + p.weights[$ & 1]; }",
    ),
    (
        "HELPER uint32_t deep@(uint32_t n, uint32_t r) { return n < 2 ? r + # : deep@(n - 1, r ^ n) * 3 ^ deep@(n - 2, r + 1); }",
        "r += deep@($ & 7, $);",
    ),
    (
        "static uint32_t up@(uint32_t a) { return a + #; } static uint32_t turn@(uint32_t a) { return a << 5 | a >> 27; } static uint32_t (*const steps@[])(uint32_t) = {up@, turn@, up@};",
        "~ = steps@[$ % 3]($);",
    ),
    (
        "HELPER uint32_t sum@(uint32_t a, uint32_t b) { uint32_t own[9], r = 0; for (int i = 0; i < 9; i++) own[i] = a + i * b; own[b % 9] = #; return own[a % 9]; } HELPER uint32_t tell@(uint32_t a) { return note(\"told\", a) + 1; } HELPER uint32_t ask@(uint32_t a) { return tell@(a) * 3 + a; }",
        "r += sum@($, $); r ^= ask@($);",
    ),
    (
        "HELPER uint32_t name@(uint32_t a) { char own[10] = {0}; fill(own, a & 7); return note(own, a) + own[3]; }",
        "r += name@($) + name@($);",
    ),
    (
        "HELPER uint32_t total@(int n, REST) { va_list list; va_start(list, n); uint32_t r = 0; while (n--) r = r * 3 + va_arg(list, uint32_t); va_end(list); return r; }",
        "r += total@($ & 3, $, #, $);",
    ),
    (
        "static int order@(const void *x, const void *y) { return (*(const uint8_t *)x ^ # % 256) - (*(const uint8_t *)y); } HELPER int pick@(int (*f)(const void *, const void *), const unsigned char *p) { return f(p, p + 1); }",
        "r += pick@(order@, buffer + ($ & 7));",
    ),
    (
        "static int rank@(const void *x, const void *y) { return *(const uint8_t *)x - *(const uint8_t *)y; }",
        "qsort(buffer, $ & 15, 1, rank@);",
    ),
    (
        "static struct { uint32_t low : 3, wide : 17; int32_t sign : 5; } bits@ = {1, 2, -3};",
        "bits@.low += $; bits@.sign = $; r += bits@.wide++ + bits@.sign * bits@.low;",
    ),
    ("static const int8_t signs@[11] = {-5, 4, -3, 2, -1, 0, 1, -2, 3, -4, 5};", "r += (signs@ + 5)[(int32_t)$ % 6];"),
    (
        "static uint16_t letters@[26] = {#, #};",
        "{ char c = buffer[$ & 63]; if (c >= 'a' && c <= 'z') r += ++letters@[c - 'a']; }",
    ),
    ("", "{ uint64_t wide = (uint64_t)$ << 32 | $; r += wide % 1000003 + (uint32_t)(wide >> ($ & 63)); }"),
    ("", "{ char copy[24]; strcpy(copy, *name); strcat(copy, \"+@\"); r += note(copy, strchr(copy, '+') - copy); }"),
    (
        "static char word@[12] = \"reversed\";",
        "for (char *p = word@, *q = word@ + $ % 8; p < q; p++, q--) { char t = *p; *p = *q; *q = t; } r += note(word@, 0);",
    ),
    (
        "static struct { uint32_t items[6], count; } queue@;",
        "if (queue@.count == 6) r += queue@.items[--queue@.count], queue@.count = $ & 3; queue@.items[queue@.count++] = $; r ^= queue@.items[0];",
    ),
    ("static _Thread_local uint32_t own@[3] = {#};", "r += own@[$ % 3] += $;"),
    (
        "static const struct { const char *text; uint32_t code; } words@[] = {{\"unset\", #}, {\"denied\", #}, {\"zero\", #}, {0, 0}};",
        "for (int i = 0; words@[i].text; i++) if (!strcmp(words@[i].text, *name)) r += words@[i].code;",
    ),
    ("", "{ double x = ($ & 0xffff) * 0.25 - ($ & 255); r += x < 0 ? (int32_t)-x : (int32_t)(x + 0.5); }"),
    ("", "{ uint32_t n = ($ & 7) + 1, many[n]; for (uint32_t i = 0; i < n; i++) many[i] = a ^ i; r += many[$ % n]; }"),
];

/// How deep statements and expressions nest.
const DEPTH: u32 = 2;

pub fn signature(index: usize) -> String {
    format!("uint32_t f{index}(uint32_t a, uint32_t b, unsigned char *buffer, const char **name)")
}

struct Generator<'a> {
    random: &'a mut Rng,
    function: usize,
    names: usize,
    definitions: String,
}

pub fn function(index: usize, random: &mut Rng) -> String {
    let mut generator = Generator { random, function: index, names: 0, definitions: String::new() };
    let body: String =
        (0..generator.random.u32(2..5)).map(|_| format!("    {}\n", generator.statement(DEPTH))).collect();
    format!("{}{} {{\n    uint32_t r = 1;\n{body}    return r + a + b;\n}}\n", generator.definitions, signature(index))
}

impl Generator<'_> {
    fn statement(&mut self, depth: u32) -> String {
        let choices = STATEMENTS.iter().filter(|(_, code)| depth > 0 || !code.contains("..."));
        let &(definitions, code) = self.random.choice(choices.collect::<Vec<_>>()).unwrap();
        self.names += 1;
        let suffix = format!("_{}_{}", self.function, self.names);
        if !definitions.is_empty() {
            let definitions = self.expand(definitions, &suffix, 0);
            self.definitions += &(definitions + "\n");
        }
        self.expand(code, &suffix, depth)
    }

    fn expand(&mut self, template: &str, suffix: &str, depth: u32) -> String {
        let mut text = String::new();
        let template = template.replace("...", "`");
        for character in template.chars() {
            text += &match character {
                '@' => suffix.to_owned(),
                '$' => self.expression(DEPTH),
                '#' => self.constant(),
                '~' => self.variable(),
                '`' => self.statement(depth - 1),
                other => other.to_string(),
            };
        }
        text
    }

    fn variable(&mut self) -> String {
        self.random.choice(["a", "b", "r", "r"]).unwrap().to_owned()
    }

    /// Some lie where a file has its data, so that they could be taken for addresses.
    fn constant(&mut self) -> String {
        let number = match self.random.u8(..6) {
            0 => self.random.u32(..),
            1 => self.random.u32(0x2000..0x4100),
            _ => self.random.u32(..40),
        };
        format!("{number:#x}u")
    }

    fn expression(&mut self, depth: u32) -> String {
        if depth == 0 || self.random.u8(..3) == 0 {
            return self.variable();
        }
        let first = self.expression(depth - 1);
        let second = if self.random.bool() { self.constant() } else { self.expression(depth - 1) };
        match self.random.u8(..10) {
            0 => format!("({first} >> ({second} & 31))"),
            1 => format!("({first} < {second} ? {first} : {second})"),
            2 => format!("(uint32_t)({}){first}", self.random.choice(["int8_t", "uint8_t", "int16_t"]).unwrap()),
            _ => format!("({first} {} {second})", self.random.choice(["+", "-", "*", "^", "|", "&"]).unwrap()),
        }
    }
}
