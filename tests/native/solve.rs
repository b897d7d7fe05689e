//! `unvirt solve`: each answer is given to the original, natively.

use crate::programs::{compiled, compiled_fixture};
use crate::support::{run, saved, unvirt};
use std::process::Command;

/// Byte code for `stack_machine.c` that says `Y` only for `key`: each byte is tested together with the one before it.
fn check_of(key: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let [end, push, letter, add, xor, equal, and, skip_if, say] = [0, 1, 2, 3, 4, 5, 6, 7, 8];
    let mut code = vec![push, 1];
    for (index, &byte) in (0..).zip(key) {
        let (salt, before) = (random.u8(..), if index == 0 { 0 } else { key[usize::from(index) - 1] });
        code.extend(if index == 0 { [push, 0] } else { [letter, index - 1] });
        code.extend([
            letter,
            index,
            push,
            salt,
            add,
            0,
            xor,
            0,
            push,
            byte.wrapping_add(salt) ^ before,
            equal,
            0,
            and,
            0,
        ]);
    }
    code.extend([skip_if, 4, say, b'N', end, 1, say, b'Y', end, 0]);
    code
}

#[test]
fn random_virtualized_checks_give_their_keys() {
    let builds: [&[&str]; 3] = [&["-O0"], &["-O2", "-m32", "-s"], &["-O1", "-static"]];
    for (seed, flags) in (0..).zip(builds) {
        let random = &mut fastrand::Rng::with_seed(seed);
        let key: Vec<u8> = (0..random.usize(4..10)).map(|_| random.u8(b'!'..=b'~')).collect();
        let machine = compiled_fixture(&format!("solved-{seed}"), "stack_machine.c", flags);
        let file = format!("code.bin={}", saved(&format!("solved-{seed}.bin"), check_of(&key, random)));
        // Asking for two answers takes the way through the recovered code.
        for count in if flags.contains(&"-static") { &["1"][..] } else { &["1", "2"] } {
            let found = unvirt(&["solve", &machine, "--file", &file, "--prints", "Y", "--count", count]).expect(0, "");
            assert!(found.stdout.as_bytes().starts_with(&key), "{seed}: {found:?}");
        }
    }
}

fn solves(name: &str, source: &str, flags: &[&str], options: &[&str]) -> String {
    let binary = compiled(name, &saved(&format!("{name}.c"), source), flags);
    let answer = unvirt(&[&["solve", &binary], options].concat()).expect(0, "").stdout;
    if !options.contains(&"--at") {
        assert!(run(&mut Command::new(&binary), answer.as_bytes()).stdout.contains("yes"), "{answer:?}");
    }
    answer
}

#[test]
fn a_check_in_a_signal_handler_is_solved() {
    let source = r#"
        #include <signal.h>
        #include <stdio.h>
        #include <stdlib.h>
        static char word[32];
        static void test(int number) {
            for (int i = 0; i < 6; i++) if ((word[i] ^ i) != "sheodi"[i]) exit(1);
            puts("yes"), exit(0);
        }
        int main(void) { signal(SIGSEGV, test); scanf("%31s", word); *(volatile int *)0 = 1; }"#;
    assert_eq!(solves("handled", source, &["-O1"], &["--prints", "yes"]), "sigl`l\n");
}

#[test]
fn several_numbers_are_found() {
    let source = r#"
        #include <stdio.h>
        void won(void) { puts("yes"); }
        int main(void) {
            unsigned a, b;
            if (scanf("%u %u", &a, &b) == 2 && a * 3 == 3000003 && a + b == 1234567) won();
        }"#;
    solves("numbers", source, &["-O0"], &["--prints", "yes"]);
    solves("numbers-by-place", source, &["-O0"], &["--reaches", "won"]);
}

#[test]
fn a_function_is_solved_for_its_arguments() {
    let source = r#"
        int check(const char *text, unsigned salt) {
            return salt * 5 == 615 && text[0] + salt == 'o' + 123 && (text[1] ^ text[0]) == 4 && !text[2] ? 7 : 0;
        }
        int main(void) {}"#;
    let options = ["--at", "check", "--signature", "int check(const char *text, unsigned salt)", "--returns", "7"];
    assert_eq!(solves("arguments", source, &["-O0"], &options), "ok 0x7b");
}

#[test]
fn a_check_that_reads_a_long_input_backwards_is_solved() {
    let source = r#"
        #include <stdio.h>
        #include <string.h>
        int main(void) {
            char line[200] = {0};
            fgets(line + 70, 130, stdin);
            const char *end = line + 70 + strlen(line + 70) - 1;
            for (int i = 1; i <= 70; i++) if (end[-i] != '0' + i * i % 23) return 1;
            puts("yes");
        }"#;
    assert_eq!(solves("backwards", source, &["-O0", "-static"], &["--prints", "yes"]).len(), 71);
}

#[test]
fn costly_arithmetic_on_single_bytes_is_solved() {
    let source = r#"
        #include <stdio.h>
        static unsigned long cube(unsigned long x) { return x * x * x * 48879 % 257; }
        int main(void) {
            int right = 0;
            for (int i = 0; i < 24; i++) right += cube(getchar() ^ i) == cube('a');
            if (right == 24) puts("yes");
        }"#;
    assert!(solves("cubes", source, &["-O1"], &["--prints", "yes"]).starts_with("a`cbedgf"));
}

#[test]
fn a_block_cipher_is_undone() {
    let source = r#"
        #include <stdio.h>
        #include <string.h>
        static void encrypt(unsigned *v) {
            for (unsigned sum = 0, i = 0; i < 24; i++) {
                sum += 0x61c88647;
                v[0] += (v[1] << 4 ^ v[1] >> 5) + v[1] ^ sum;
                v[1] = (v[1] << 7 | v[1] >> 25) * 5 - (v[0] * v[0] ^ sum);
            }
        }
        int main(void) {
            unsigned wanted[2], given[3] = {0};
            memcpy(wanted, "cipher!?", 8);
            encrypt(wanted);
            scanf("%8s", (char *)given);
            encrypt(given);
            if (!memcmp(given, wanted, 8)) puts("yes");
        }"#;
    assert!(solves("cipher", source, &["-O1"], &["--prints", "yes"]).starts_with("cipher!?"));
}

#[test]
fn a_linear_system_is_reduced() {
    let source = r#"
        #include <stdio.h>
        int main(void) {
            unsigned char given[24] = {0};
            fgets((char *)given, 21, stdin);
            for (unsigned row = 0, state = 1; row < 20; row++) {
                unsigned sum = 0;
                for (int i = 0; i < 20; i++) sum += ((state = state * 69069 + 1) >> 20) * (given[i] - "twenty unknown bytes"[i]);
                if (sum) return 1;
            }
            puts("yes");
        }"#;
    assert!(solves("system", source, &["-O0"], &["--prints", "yes"]).starts_with("twenty unknown bytes"));
}
