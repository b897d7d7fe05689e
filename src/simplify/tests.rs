//! Simplifying keeps meaning, and finds the short form of what compilers and protectors write.

use super::*;
use crate::ir::tests::Grower;

#[test]
fn random_terms_keep_their_meaning() {
    for seed in 0..4000 {
        let mut grower = Grower::new(seed);
        let (roots, expected): (Vec<_>, Vec<_>) = (0..4).map(|_| grower.grow(4)).unzip();
        let effort = if seed % 4 == 0 { Effort::Quick } else { Effort::Full };
        let simpler = match seed % 5 {
            0 => window::each(&mut grower.terms, &roots, 7, |graph| improve(graph, effort)).0,
            _ => terms(&mut grower.terms, &roots, effort),
        };
        for ((root, simpler), expected) in roots.into_iter().zip(simpler).zip(expected) {
            assert_eq!((simpler.width(), grower.samples_of(simpler)), (root.width(), expected), "seed {seed}");
            let before = grower.terms.cone([root]);
            let is_available = |term| grower.terms.node(term).is_some() || before.contains(&term);
            assert!(grower.terms.cone([simpler]).into_iter().all(is_available), "seed {seed}");
        }
    }
}
