//! Logs in to an SSH server: with the connection's key or password, or else with the agent's and the user's keys.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker_columns::error::{Result, RunError};
use clinker_engine::context::connectors::remote::StoreRequest;
use russh::MethodKind;
use russh::client::{AuthResult, Handle, Handler, KeyboardInteractiveAuthResponse as Reply};
use russh::keys::agent::client::{AgentClient, AgentStream};
use russh::keys::{self, HashAlg, PrivateKey, PrivateKeyWithHashAlg};

const USUAL_KEYS: [&str; 3] = ["id_ed25519", "id_ecdsa", "id_rsa"];

/// A server asks its questions in a round or two.
const MAX_QUESTION_ROUNDS: usize = 4;

/// A user and their credentials, which are tried in the order of the fields.
pub struct Login {
    pub user: String,
    /// The agent's socket, which on Windows is a named pipe.
    agent: Option<PathBuf>,
    keys: Vec<Arc<PrivateKey>>,
    password: Option<String>,
    /// The error if the agent turns out to have no key, and there is nothing else.
    absent: RunError,
}

impl Login {
    pub fn read(request: &StoreRequest<'_>) -> Result<Self> {
        let settings = request.settings;
        let variable = |name: &str| request.options.environment(name).filter(|value| !value.is_empty());
        let user = settings.text("user").map(str::to_owned).or_else(|| request.url.user.clone());
        let user =
            user.or_else(|| ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(variable)).or_else(own_name);
        let user = user.ok_or_else(|| {
            RunError::config("there is no `user` to log in as")
                .code("E763")
                .help("give one in the URL or in `connection`")
        })?;
        let (password, passphrase) =
            (settings.text("password").map(str::to_owned), settings.text("passphrase"));
        let folder = variable("HOME").map(|home| Path::new(&home).join(".ssh"));
        let absent = RunError::config(format!(
            "no credential was found for `{}`. We looked in: the connection's `password` and `key_file`; the agent at \
             SSH_AUTH_SOCK; {} in `{}`",
            request.url.origin(),
            USUAL_KEYS.join(", "),
            folder.as_deref().unwrap_or(Path::new("$HOME/.ssh")).display()
        ));
        let absent = absent
            .code("E764")
            .help("give one in any of those places; a key that is locked needs its `passphrase`");
        let (agent, keys) = match settings.path("key_file") {
            Some(file) => (None, vec![read_key(&file, passphrase)?]),
            None if password.is_some() => (None, Vec::new()),
            None => {
                let files = folder.iter().flat_map(|folder| USUAL_KEYS.map(|name| folder.join(name)));
                (
                    variable("SSH_AUTH_SOCK").map(PathBuf::from),
                    files.filter_map(|file| read_key(&file, passphrase).ok()).collect(),
                )
            }
        };
        if agent.is_none() && keys.is_empty() && password.is_none() {
            return Err(absent);
        }
        Ok(Self { user, agent, keys, password, absent })
    }

    /// The outer error is the connection's, and the inner one says that the server has accepted no credential.
    pub async fn perform<H: Handler>(&self, server: &mut Handle<H>) -> Result<Result<()>, russh::Error> {
        let mut offered = self.keys.len() + usize::from(self.password.is_some());
        if let Some(socket) = &self.agent
            && let Ok(mut agent) = connect_agent(socket).await
        {
            for identity in agent.request_identities().await.unwrap_or_default() {
                let key = identity.public_key().into_owned();
                let hash = rsa_hash(server, key.algorithm().is_rsa()).await?;
                offered += 1;
                let outcome = server.authenticate_publickey_with(&self.user, key, hash, &mut agent).await;
                if outcome.is_ok_and(|outcome| outcome.success()) {
                    return Ok(Ok(()));
                }
            }
        }
        for key in &self.keys {
            let key =
                PrivateKeyWithHashAlg::new(key.clone(), rsa_hash(server, key.algorithm().is_rsa()).await?);
            if server.authenticate_publickey(&self.user, key).await?.success() {
                return Ok(Ok(()));
            }
        }
        if let Some(password) = &self.password
            && self.give_password(server, password).await?
        {
            return Ok(Ok(()));
        }
        // The library takes a connection that breaks for a refusal.
        if server.is_closed() {
            return Err(russh::Error::Disconnect);
        }
        let refused = RunError::io("the server has refused the login")
            .code("E765")
            .help("check the `user`, and their key or password");
        Ok(Err(if offered == 0 { self.absent.clone() } else { refused }))
    }

    /// Some servers take a password only as the answer to a question.
    async fn give_password<H: Handler>(
        &self,
        server: &mut Handle<H>,
        password: &str,
    ) -> Result<bool, russh::Error> {
        match server.authenticate_password(&self.user, password).await? {
            AuthResult::Success => return Ok(true),
            AuthResult::Failure { remaining_methods, .. }
                if remaining_methods.contains(&MethodKind::KeyboardInteractive) => {}
            AuthResult::Failure { .. } => return Ok(false),
        }
        let mut reply = server.authenticate_keyboard_interactive_start(&self.user, None).await?;
        for _ in 0..MAX_QUESTION_ROUNDS {
            let Reply::InfoRequest { prompts, .. } = reply else { break };
            let answers =
                prompts.iter().map(|prompt| if prompt.echo { String::new() } else { password.to_owned() });
            reply = server.authenticate_keyboard_interactive_respond(answers.collect()).await?;
        }
        Ok(matches!(reply, Reply::Success))
    }
}

async fn connect_agent(socket: &Path) -> Result<AgentClient<impl AgentStream + Send + Unpin>, keys::Error> {
    #[cfg(unix)]
    return AgentClient::connect_uds(socket).await;
    #[cfg(windows)]
    return AgentClient::connect_named_pipe(socket).await;
}

/// The hash that an RSA key signs with. A server that does not say is taken to be of this decade.
async fn rsa_hash<H: Handler>(server: &mut Handle<H>, is_rsa: bool) -> Result<Option<HashAlg>, russh::Error> {
    Ok(if is_rsa { server.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha256)) } else { None })
}

fn read_key(file: &Path, passphrase: Option<&str>) -> Result<Arc<PrivateKey>> {
    let refuse =
        |problem: String| RunError::config(format!("the key in `{}` {problem}", file.display())).code("E763");
    let text = std::fs::read_to_string(file).map_err(|cause| refuse(format!("cannot be read: {cause}")))?;
    let key = keys::decode_secret_key(&text, None).or_else(|plain| match (plain, passphrase) {
        (_, Some(passphrase)) => keys::decode_secret_key(&text, Some(passphrase))
            .map_err(|_| refuse("is no private key that the `passphrase` unlocks".to_owned())),
        (keys::Error::KeyIsEncrypted, None) => {
            Err(refuse("is locked".to_owned()).help("give its `passphrase`"))
        }
        (_, None) => Err(refuse("is no private key of the kinds Ed25519, ECDSA and RSA".to_owned())),
    });
    key.map(Arc::new)
}

/// The name of the user whose process this is, for a container that sets no variable for it.
fn own_name() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let id = status.lines().find_map(|line| line.strip_prefix("Uid:"))?.split_whitespace().next()?;
    let users = std::fs::read_to_string("/etc/passwd").ok()?;
    users.lines().find(|line| line.split(':').nth(2) == Some(id))?.split(':').next().map(str::to_owned)
}
