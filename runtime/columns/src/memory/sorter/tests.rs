//! The sorter against the standard library's stable sort, with buffers small enough to force every path.

use fastrand::Rng;

use super::*;

type Pair = (Vec<u8>, Vec<u8>);

fn small_sorter(memory: &Memory, buffer_bytes: usize, page_bytes: usize) -> Sorter {
    let sorter = Sorter::new(memory);
    sorter.workspace.get_or_init(|| sorter.workspace_of(buffer_bytes, page_bytes));
    sorter
}

/// Keys of one style: all equal, few and long, random, or already in order.
fn key(style: u64, number: u32, rng: &mut Rng) -> Vec<u8> {
    let mut key: Vec<u8> = match style % 5 {
        0 => return Vec::new(),
        1 => vec![b'k'; rng.choice([3, 8, 9, 253, 254, 300]).unwrap()],
        2 => (0..rng.usize(0..20)).map(|_| rng.choice([1, 2, 255]).unwrap()).collect(),
        3 => return rng.u64(..).to_be_bytes().into(),
        _ => return number.to_be_bytes().into(),
    };
    key.push(0);
    key
}

/// Each worker pushes its own blocks, latest first, in two calls each.
fn sorted(sorter: &Sorter, blocks: &[&[Pair]]) -> Vec<Pair> {
    let threads = sorter.memory.threads;
    let push_share = |worker: usize| {
        for (block, pairs) in blocks.iter().enumerate().skip(worker).step_by(threads).rev() {
            for part in pairs.chunks(pairs.len().div_ceil(2)) {
                let mut rows = sorter.block(worker, (block as u64).pow(7));
                part.iter().for_each(|(key, payload)| rows.push(|out| out.extend(key), payload).unwrap());
            }
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|worker| drop(scope.spawn(move || push_share(worker)))));
    let chunks: Vec<Chunk> = sorter.finish().unwrap().map(Result::unwrap).collect();
    let pairs = |chunk: Chunk| -> Vec<Pair> {
        chunk.load().unwrap().iter().map(|(key, payload)| (key.into(), payload.into())).collect()
    };
    chunks.into_iter().flat_map(pairs).collect()
}

#[test]
fn any_limit_and_thread_count_give_the_stable_order() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let row = |number: u32| {
            let padding = if rng.u32(0..1000) == 0 { 70_000 } else { rng.usize(0..20) };
            (key(seed, number, &mut rng), [&number.to_be_bytes()[..], &vec![0; padding]].concat())
        };
        let mut pairs: Vec<Pair> = (0..[0, 1, 300, 3000][seed as usize % 4]).map(row).collect();
        let limit = [1, 300_000, 1 << 30][seed as usize % 3];
        let memory = Memory::new(limit, None, rng.usize(1..5));
        let sorter = small_sorter(&memory, 1 << rng.u32(10..18), 1 << rng.u32(6..10));
        let actual = sorted(&sorter, &pairs.chunks(rng.usize(20..400)).collect::<Vec<_>>());
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        assert!(actual == pairs, "seed {seed}");
        assert!(limit > 1 || pairs.is_empty() || memory.spilled_bytes() > 0);
        assert!(limit < 1 << 30 || memory.spilled_bytes() == 0);
        drop(sorter);
        assert_eq!(memory.budget().used(), 0);
    }
}

#[test]
fn two_sorts_stay_within_one_limit_and_each_gets_half() {
    let memory = Memory::new(4 << 20, None, 1);
    let half = memory.budget().holder().share() / 2;
    let sorters = [Sorter::new(&memory), Sorter::new(&memory)];
    let used = sorters.each_ref().map(|sorter| {
        let mut rows = sorter.block(0, 0);
        (0..4000u32).for_each(|row| rows.push(|key| key.extend(row.to_le_bytes()), &[0; 1000]).unwrap());
        memory.budget().used()
    });
    let is_half = |bytes| (half * 9 / 10..=half).contains(&bytes);
    assert!(half <= 2 << 20 && is_half(used[0]) && is_half(used[1] - used[0]), "{used:?} of {half}");
}

#[test]
fn a_damaged_run_is_an_error_and_never_wrong_rows() {
    let sorter = small_sorter(&Memory::new(1, None, 1), 4096, 256);
    let mut rows = sorter.block(0, 0);
    (0..100).for_each(|row| rows.push(|key| key.push(row), &[0; 50]).unwrap());
    rows.worker_buffer.runs[0].damage();
    drop(rows);
    let outcome = sorter.finish().and_then(|mut chunks| chunks.try_for_each(|chunk| chunk?.load().map(drop)));
    assert!(outcome.unwrap_err().message.contains("is damaged"));
}
