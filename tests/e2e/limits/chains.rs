//! A chain of joins gives the same rows and dead letters, whether or not its sides are reduced first, and whether or not
//! it goes in rounds.

use fastrand::Rng;

use super::{job, node, results, sink, source};
use crate::job::check_all;

/// `L` stands for an input already joined, and `R` for the added one. The last ones can fail.
const LINKS: [&str; 8] = [
    "L.few == R.few",
    "L.few == R.few",
    "L.many == R.many",
    "L.id == R.many",
    "L.many <= R.many and L.many + 0 >= R.many and L.id < R.id",
    "L.few == R.few and L.id != R.id",
    "L.id == R.many + 1000",
    "60 / (L.many - 7) == R.many",
];

#[test]
fn reducing_a_chain_changes_nothing() {
    let count = std::env::var("SEEDS").map_or(40, |count| count.parse().unwrap());
    let seeds: Vec<_> = (0..count).map(|seed| (format!("seed {seed}"), seed)).collect();
    check_all(&seeds, |&seed| {
        let rng = &mut Rng::with_seed(seed);
        let names = &["a", "b", "c", "d"][..rng.usize(3..=4)];
        let mut links = Vec::new();
        for (at, name) in names.iter().enumerate().skip(1) {
            let parent = if rng.u8(..4) == 0 { names[rng.usize(..at)] } else { names[at - 1] };
            links.push(
                LINKS[rng.usize(if at == 1 { 0..6 } else { 2..8 })].replace('L', parent).replace('R', name),
            );
        }
        if rng.u8(..4) == 0 {
            links.push("a.many == c.many".to_owned());
        }
        let modes = ["first, on_miss: null_fields", "first, on_miss: skip", "all, on_miss: skip"];
        let emits: String = names.iter().map(|name| format!("emit {name}_id = {name}.id ")).collect();
        let config = format!(
            "where: '{}', match: {}, cxl: '{emits}'",
            links.join(" and "),
            rng.choice(modes).unwrap()
        );
        let inputs: String = names.iter().map(|name| format!("{name}: {name}, ")).collect();
        let mut nodes = Vec::from_iter(
            names
                .iter()
                .map(|name| source(name, &format!("{name}.csv"), "id:int few:int many:int pad:string", "")),
        );
        nodes.extend([
            node("combine", "joined", &format!("{{ {inputs} }}"), &config),
            sink("joined", "csv", ""),
        ]);
        let job = job(&nodes);
        for (name, rows) in names.iter().zip([8, 70, 40, 30]) {
            // Long rows make several segments of one key, and keep some sides from fitting where others do.
            let pad = "x".repeat(if seed % 4 == 0 && *name != "a" && rng.bool() { 6000 } else { 1 });
            let rows: String =
                (0..rows).map(|id| format!("{id},{},{},{pad}\n", rng.u8(..3), rng.u8(..40))).collect();
            job.write(&format!("{name}.csv"), format!("id,few,many,pad\n{rows}"));
        }
        let plain = results(&job, "1G", &[("CLINKER_DISABLE_PASSES", "join_chains")]);
        let differs = |limit: &&str| results(&job, limit, &[("CLINKER_BLOCK_BYTES", "200")]) != plain;
        ["1G", "40K", "1"]
            .into_iter()
            .filter(differs)
            .map(|limit| format!("under {limit}: {config}"))
            .collect()
    });
}

#[test]
fn a_spilled_chain_stops_at_its_first_match() {
    // Every row of `b` matches, but a few driver rows must try most of them.
    let condition = "a.hot == b.hot and b.id == c.id and c.id + 0 >= a.least + 0 and a.id != c.id";
    let config = format!("where: '{condition}', cxl: 'emit l = a.id emit r = b.id'");
    let [a, b, c] = ["a", "b", "c"].map(|name| source(name, "in.csv", "id:int hot:int least:int", ""));
    let job = job(&[a, b, c, node("combine", "j", "{ a: a, b: b, c: c }", &config), sink("j", "csv", "")]);
    let (ids, least) = (0..2000, |id| if id % 400 == 7 { 1990 } else { 0 });
    let rows = ids.clone().map(|id| format!("{id},1,{}\n", least(id)));
    job.write("in.csv", format!("id,hot,least\n{}", String::from_iter(rows)));
    // All four million pairs would take many times this.
    job.write("clinker.toml", "[storage.spill]\ndisk_cap_bytes = \"30MB\"\n");
    let pairs = ids.map(|id| format!("{id},{}\n", least(id) + i32::from(id == 0)));
    assert!(results(&job, "1", &[])["out.csv"] == format!("l,r\n{}", String::from_iter(pairs)).as_bytes());
}

#[test]
fn narrow_bands_give_the_matches_in_their_order() {
    let condition = "a.few == b.few and b.many >= a.many and b.many <= a.many + 1 and a.id < b.id";
    let config =
        format!("where: '{condition}', match: all, on_miss: skip, cxl: 'emit l = a.id emit r = b.id'");
    let [a, b] = ["a", "b"].map(|name| source(name, "in.csv", "id:int few:int many:int", ""));
    let job = job(&[a, b, node("combine", "joined", "{ a: a, b: b }", &config), sink("joined", "csv", "")]);
    let rng = &mut Rng::with_seed(1);
    let rows: Vec<_> = (0..400).map(|id| (id, rng.u8(..2), rng.u8(..100).min(90))).collect();
    job.write(
        "in.csv",
        rows.iter()
            .fold("id,few,many\n".to_owned(), |text, row| text + &format!("{},{},{}\n", row.0, row.1, row.2)),
    );
    let pairs = rows.iter().flat_map(|a| rows.iter().map(move |b| (a, b)));
    let pairs = pairs.filter(|(a, b)| a.1 == b.1 && (a.2..=a.2 + 1).contains(&b.2) && a.0 < b.0);
    let expected = pairs.fold("l,r\n".to_owned(), |text, (a, b)| text + &format!("{},{}\n", a.0, b.0));
    assert_eq!(results(&job, "1G", &[])["out.csv"], expected.as_bytes());
}
