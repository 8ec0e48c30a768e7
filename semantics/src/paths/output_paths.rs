//! Decides when two paths name one file. That depends on the volume, which is asked only when two paths differ
//! in nothing but letter case or Unicode normal form.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::resolve;

/// The differences between names that a volume ignores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Folding {
    pub case: bool,
    pub normal_form: bool,
}

/// A map whose keys are the files that will be written. Two paths that name one file are one key.
pub struct OutputPaths<T> {
    /// The entries, by their path under the loosest folding.
    taken: HashMap<String, Vec<(PathBuf, T)>>,
    probe: fn(&Path) -> Folding,
}

impl<T> Default for OutputPaths<T> {
    fn default() -> Self {
        Self::with_probe(Folding::probe)
    }
}

impl<T> OutputPaths<T> {
    pub fn with_probe(probe: fn(&Path) -> Folding) -> Self {
        Self { taken: HashMap::new(), probe }
    }

    /// The value of the file that `path` names.
    pub fn get(&self, path: &Path) -> Option<&T> {
        let path = locate(path);
        let same = |(other, _): &&(PathBuf, T)| *other == path || self.are_one(other, &path);
        self.taken.get(&Folding::ALL.apply(&path))?.iter().find(same).map(|(_, owner)| owner)
    }

    pub fn insert(&mut self, path: &Path, owner: T) {
        let path = locate(path);
        self.taken.entry(Folding::ALL.apply(&path)).or_default().push((path, owner));
    }

    fn are_one(&self, a: &Path, b: &Path) -> bool {
        let shared = a.ancestors().skip(1).find(|folder| b.starts_with(folder) && folder.is_dir());
        let folding = shared.map(self.probe).unwrap_or_default();
        folding.apply(a) == folding.apply(b)
    }
}

/// The absolute path of an output. A link in the last place is not followed, since publishing replaces the link.
fn locate(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => resolve(folder).join(name),
        _ => resolve(path),
    }
}

impl Folding {
    const ALL: Self = Self { case: true, normal_form: true };

    /// Makes a file in `folder` and looks for it under other spellings. Where none can be made, no output can either.
    pub fn probe(folder: &Path) -> Self {
        let Ok(file) = tempfile::Builder::new().prefix(".clinker-probe-é").tempfile_in(folder) else {
            return Self::default();
        };
        let name = file.path().file_name().unwrap_or_default().to_string_lossy();
        let found_as = |from: &str, to: &str| folder.join(name.replacen(from, to, 1)).exists();
        Self { case: found_as("probe", "PROBE"), normal_form: found_as("é", "e\u{301}") }
    }

    fn apply(self, path: &Path) -> String {
        let text = path.to_string_lossy();
        let text: String = if self.normal_form { text.nfd().collect() } else { text.into_owned() };
        if self.case { text.chars().map(fold_case).collect() } else { text }
    }
}

/// Simple case folding: one character for one, so `ß` never becomes `ss`. The dotless `ı` has no folding.
fn fold_case(character: char) -> char {
    fn single(mut mapped: impl ExactSizeIterator<Item = char>) -> Option<char> {
        if mapped.len() == 1 { mapped.next() } else { None }
    }
    let upper = single(character.to_uppercase()).filter(|_| character != 'ı').unwrap_or(character);
    single(upper.to_lowercase()).unwrap_or(upper)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_one(a: &str, b: &str, probe: fn(&Path) -> Folding) -> bool {
        let mut output_paths = OutputPaths::with_probe(probe);
        output_paths.insert(Path::new(a), ());
        output_paths.get(Path::new(b)).is_some()
    }

    #[test]
    fn the_volume_decides_about_case_and_normal_form() {
        let volumes: [fn(&Path) -> Folding; 4] = [
            |_| Folding::default(),
            |_| Folding { case: true, normal_form: false },
            |_| Folding { case: false, normal_form: true },
            |_| Folding::ALL,
        ];
        for (a, b, expected) in [
            ("Ärger.csv", "ärger.csv", [false, true, false, true]),
            ("Σ.csv", "ς.csv", [false, true, false, true]),
            ("OUT/a.csv", "out/a.csv", [false, true, false, true]),
            ("café.csv", "cafe\u{301}.csv", [false, false, true, true]),
            ("Café.csv", "cafe\u{301}.csv", [false, false, false, true]),
            ("straße.csv", "strasse.csv", [false; 4]),
            ("İ.csv", "i.csv", [false; 4]),
            ("ı.csv", "i.csv", [false; 4]),
        ] {
            assert_eq!(volumes.map(|probe| are_one(a, b, probe)), expected, "{a} and {b}");
        }
    }

    #[test]
    fn other_paths_are_judged_without_a_probe() {
        let never = |_: &Path| panic!("the volume was probed");
        let absolute = std::env::current_dir().unwrap().join("out/a.csv");
        assert!(are_one("./out/./a.csv", absolute.to_str().unwrap(), never));
        assert!(!are_one("out/a.csv", "out/b.csv", never));
    }

    #[test]
    fn the_probe_agrees_with_the_volume_and_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let found = Folding::probe(folder.path());
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        std::fs::write(folder.path().join("aé"), "").unwrap();
        let exists = |name: &str| folder.path().join(name).exists();
        assert_eq!(found, Folding { case: exists("Aé"), normal_form: exists("ae\u{301}") });
    }
}
