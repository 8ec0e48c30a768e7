//! The hidden name that a remote output has beside its final one: `.clinker-NAME-ID.partial`.

const PREFIX: &str = ".clinker-";
const SUFFIX: &str = ".partial";

/// The length of an execution id.
const ID_BYTES: usize = 36;

/// What is left of a 255-byte file name.
const LONGEST_NAME: usize = 255 - PREFIX.len() - 1 - ID_BYTES - SUFFIX.len();

/// The path of the partial that the run `execution_id` writes for `key`.
pub fn of(key: &str, execution_id: &str) -> String {
    format!("{}{execution_id}{SUFFIX}", start(key))
}

/// Whether `path` is the partial of any run for `key`.
pub fn is_for(path: &str, key: &str) -> bool {
    let id = path.strip_prefix(&start(key)).and_then(|rest| rest.strip_suffix(SUFFIX));
    id.is_some_and(|id| id.len() == ID_BYTES && uuid::Uuid::try_parse(id).is_ok())
}

/// Whether `name` may be that of a partial.
pub fn is_partial(name: &str) -> bool {
    name.starts_with(PREFIX) && name.ends_with(SUFFIX)
}

/// All before the id. The end of a name that leaves no room is replaced by a hash.
fn start(key: &str) -> String {
    let (folder, name) = key.split_at(key.rfind('/').map_or(0, |slash| slash + 1));
    if name.len() <= LONGEST_NAME {
        return format!("{folder}{PREFIX}{name}-");
    }
    let hash = &blake3::hash(name.as_bytes()).to_hex()[..32];
    format!("{folder}{PREFIX}{}~{hash}-", &name[..name.floor_char_boundary(LONGEST_NAME - hash.len() - 1)])
}
