// Spends CPU time under main, outer, middle (inlined) and inner.
use std::collections::BTreeMap;
use std::hint::black_box;

extern "C" {
    fn clock() -> i64;
}

#[inline(never)]
fn inner(limit: i64) -> usize {
    let mut map = BTreeMap::new();
    while unsafe { clock() } < limit {
        for i in 0..1000 {
            *map.entry(format!("key-{}", i * 7 % 500)).or_insert(0) += 1;
        }
    }
    map.len()
}

#[inline(always)]
fn middle(limit: i64) -> usize {
    black_box(inner(limit)) + 1
}

#[inline(never)]
fn outer(limit: i64) -> usize {
    black_box(middle(limit)) + 1
}

fn main() {
    let milliseconds: i64 = std::env::args().nth(1).unwrap().parse().unwrap();
    black_box(outer(milliseconds * 1000));
}
