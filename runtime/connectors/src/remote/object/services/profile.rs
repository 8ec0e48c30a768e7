//! Reads a profile of AWS's shared `credentials` and `config` files.

use std::path::PathBuf;

use super::Setup;

/// One section of one file. It is empty if either is missing.
pub struct Profile {
    pub name: String,
    pub path: Option<PathBuf>,
    keys: Vec<(String, String)>,
}

impl Profile {
    pub fn of_credentials(setup: &Setup<'_>) -> Self {
        Self::read(setup, "AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")
    }

    pub fn of_config(setup: &Setup<'_>) -> Self {
        Self::read(setup, "AWS_CONFIG_FILE", ".aws/config")
    }

    fn read(setup: &Setup<'_>, variable: &str, usual: &str) -> Self {
        let name = setup.variable("AWS_PROFILE").unwrap_or_else(|| "default".to_owned());
        let path = setup.variable(variable).map(PathBuf::from).or_else(|| setup.in_home(usual));
        let text = path.as_ref().and_then(|path| std::fs::read_to_string(path).ok());
        Self { keys: section(&text.unwrap_or_default(), &name), name, path }
    }

    /// The last value of `key`.
    pub fn get(&self, key: &str) -> Option<String> {
        self.keys.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.clone())
    }
}

/// The keys of `[NAME]`, or of `[profile NAME]` as the config file has it.
fn section(text: &str, name: &str) -> Vec<(String, String)> {
    let (mut keys, mut is_inside, mut is_nested) = (Vec::new(), false, false);
    for line in
        text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim_start().starts_with(['#', ';']))
    {
        if let Some((title, _)) = line.trim_start().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let title = title.trim();
            (is_inside, is_nested) = (title.strip_prefix("profile ").unwrap_or(title).trim() == name, false);
        } else if let Some((key, value)) = line.split_once('=').filter(|_| is_inside) {
            // A key without a value opens a block of indented ones, such as the settings of one service.
            if is_nested && line.starts_with([' ', '\t']) {
                continue;
            }
            let value = value.split_whitespace().next().unwrap_or_default();
            is_nested = value.is_empty();
            keys.extend((!is_nested).then(|| (key.trim().to_ascii_lowercase(), value.to_owned())));
        }
    }
    keys
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_profiles_own_keys_are_read() {
        let text = "[default]\nregion=a\n[ profile etl ] # ours\n;region=b\ns3 =\n  region = c\nREGION = d # here\r\n[x]\nk=v";
        assert_eq!(super::section(text, "etl"), [("region".to_owned(), "d".to_owned())]);
    }
}
