use std::collections::HashMap;

use fastrand::Rng;

use super::*;

#[test]
fn a_key_keeps_its_first_value_through_spills_and_merges() {
    for (limit, longest) in [(1, 40), (1, 4000), (2 << 20, 300), (1 << 30, 300_000)] {
        let memory = Memory::new(limit, None, 1);
        let (mut map, mut plain) = (KeyMap::new(&memory, memory.budget().holder()), HashMap::new());
        let (mut rng, count) = (Rng::with_seed(limit + longest), (100_000 / longest).max(2));
        for batch in 0..100_u8 {
            let key = |number: u64| number.to_le_bytes().repeat(1 + (number * 7919 % longest) as usize / 8);
            let texts: Vec<Vec<u8>> = (0..count).map(|_| key(rng.u64(..count * 100))).collect();
            let keys = HashedKeys::new(texts.iter(), |text, out| out.extend(text));
            let value = |position: usize| [batch, position as u8];

            let mut found = vec![None; texts.len()];
            map.find(&keys, |position, value| found[position] = Some(value.to_vec())).unwrap();
            assert!(found.iter().eq(&Vec::from_iter(texts.iter().map(|text| plain.get(text).cloned()))));

            found.fill(None);
            let note = |position: usize, value: &[u8]| found[position] = Some(value.to_vec());
            map.insert(&keys, |position, out| out.extend(value(position)), note).unwrap();
            for (position, text) in texts.into_iter().enumerate() {
                assert_eq!(found[position].as_ref(), plain.get(&text));
                plain.entry(text).or_insert(value(position).to_vec());
            }
        }
        assert_eq!(map.runs.iter().any(|run| run.level > 0), limit < 1 << 30, "{limit}, {longest}");
    }
}
