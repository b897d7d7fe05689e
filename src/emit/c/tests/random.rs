//! Compiled C against the interpreter. `UNVIRT_SEEDS=100..5000` tries other seeds.

use super::generate::{self, SIZE};
use super::{compile_and_run, emit};
use crate::ir::{Callee, Environment, Function, interpret};
use crate::types::System;
use fastrand::Rng;

const BUFFER: u64 = 0x3000;
const HEADER: &str = "struct blob { int8_t tag; union { uint16_t halves[6]; uint32_t words[3]; }; uint8_t rows[4][4];
    struct { int32_t x; uint16_t y[2]; uint32_t z; } items[4]; uint64_t last[2]; };";
const DRIVER: &str = "#include <stdio.h>
    uint32_t effect(uint32_t x, void *p) { return *(uint8_t *)p = *(uint8_t *)p * 3 + x; }
    static void check(const char *name, uint64_t f(uint64_t, int32_t, void *), uint64_t a, int32_t b, uint64_t expected) {
        _Alignas(8) uint8_t buffer[96];
        for (int i = 0; i < 96; i++) buffer[i] = i * 151 + a;
        fprintf(stderr, \"%s \", name);
        uint64_t hash = f(a, b, buffer);
        for (int i = 0; i < 96; i++) hash = hash * 31 + buffer[i];
        if (hash != expected) printf(\"%s is wrong on %#llx, %d\\n\", name, (unsigned long long)a, b);
    }";

struct World(Vec<u8>);

impl Environment for World {
    fn stack_pointer(&self) -> u64 {
        0x1000
    }

    fn thread_pointer(&self) -> u64 {
        0
    }

    fn load(&mut self, address: u64, bytes: u8) -> Option<u64> {
        Some(self.0[address as usize..][..bytes.into()].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    fn store(&mut self, address: u64, bytes: u8, value: u64) -> Option<()> {
        self.0[address as usize..][..bytes.into()].copy_from_slice(&value.to_le_bytes()[..bytes.into()]);
        Some(())
    }

    fn call(&mut self, _: &Callee, arguments: &[u64]) -> Option<Vec<u64>> {
        let byte = &mut self.0[arguments[1] as usize];
        *byte = byte.wrapping_mul(3).wrapping_add(arguments[0] as u8);
        Some(vec![u64::from(*byte)])
    }
}

/// A hash of the result and the buffer. `None` if the function faults or runs on.
fn expected(function: &Function, a: u64, b: u64) -> Option<u64> {
    let mut world = World(vec![0; (BUFFER + SIZE) as usize]);
    world.0[0x2000..][..SIZE as usize].copy_from_slice(&function.declarations.objects[0].bytes);
    world.0[BUFFER as usize..]
        .iter_mut()
        .zip(0u64..)
        .for_each(|(byte, index)| *byte = (index * 151).wrapping_add(a) as u8);
    let result = interpret(function, &[a, b, BUFFER], &mut world, 5000).ok()??;
    Some(world.0[BUFFER as usize..].iter().fold(result, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into())))
}

fn check(bits: u8, is_reducible: bool) {
    let seeds = std::env::var("UNVIRT_SEEDS").unwrap_or("0..100".into());
    let (first, end) = seeds.split_once("..").expect("UNVIRT_SEEDS is FIRST..END");
    let seeds: Vec<u64> = (first.parse().unwrap()..end.parse().unwrap()).collect();
    for batch in seeds.chunks(100) {
        let (mut source, mut calls) = (String::new(), String::new());
        for seed in batch.iter().map(|seed| seed * 4 + u64::from(bits / 64) * 2 + u64::from(is_reducible)) {
            let function = generate::function(seed, bits, is_reducible);
            let target = ["void", "uint8_t", "int32_t", "struct blob"][(seed / 4 % 4) as usize];
            let signature = format!("uint64_t f{seed}(uint64_t a, int32_t b, {target} *p)");
            let text = emit(&function, System::Linux, HEADER, Some(&signature));
            assert!(!is_reducible || !text.contains("goto"), "{text}");
            // One run of the compiler takes them all, so each file's own names are made distinct.
            let words = text
                .split_inclusive(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .filter_map(|piece| piece.get(..piece.len() - 1));
            let helpers = text.lines().filter_map(|line| line.strip_prefix("static inline ")?.split([' ', '(']).nth(1));
            let tags = words
                .clone()
                .zip(words.skip(1))
                .filter_map(|(keyword, tag)| (keyword == "struct" && !tag.is_empty()).then_some(tag));
            let own: std::collections::BTreeSet<&str> = helpers.chain(tags).collect();
            source.extend(own.iter().map(|name| format!("#undef {name}\n#define {name} {name}_{seed}\n")));
            source += &text;
            let random = &mut Rng::with_seed(seed);
            for (a, b) in (0..12).map(|_| (generate::number(random, 64), generate::number(random, 32))) {
                calls.extend(
                    expected(&function, a, b).map(|hash| format!("{{\"f{seed}\", f{seed}, {a}u, {b}u, {hash}u}},\n")),
                );
            }
        }
        assert!(calls.lines().count() > 6 * batch.len());
        source += &format!(
            "{DRIVER}\nstatic struct {{ const char *name; void *f; uint64_t a, b, hash; }} v[] = {{\n{calls}}};
            int main(void) {{ for (size_t i = 0; i < sizeof v / sizeof *v; i++) check(v[i].name, v[i].f, v[i].a, v[i].b, v[i].hash); }}"
        );
        compile_and_run(&format!("random-{bits}-{is_reducible}"), bits, &source, "");
    }
}

#[test]
fn reducible_functions_keep_their_meaning_without_goto() {
    check(64, true);
    check(32, true);
}

#[test]
fn irreducible_functions_keep_their_meaning() {
    check(64, false);
    check(32, false);
}
