//! Azure Blob Storage.

use std::sync::Arc;

use clinker_columns::error::Result;
use object_store::azure::{AzureAccessKey, AzureCredential, MicrosoftAzureBuilder, split_sas};

use super::credentials::{Provider, fixed, of_service};
use super::{Setup, bad_key, no_retries, unusable};
use crate::remote::object::bucket::{Bucket, Service};
use crate::remote::object::transport::Transport;

pub(super) fn bucket(setup: &Setup<'_>) -> Result<(Bucket, String)> {
    let account = setup.key("account", &["AZURE_STORAGE_ACCOUNT_NAME"])?.ok_or_else(|| {
        bad_key("an `az://` URL needs an `account`")
            .help("give it in `connection`, or as AZURE_STORAGE_ACCOUNT_NAME")
    })?;
    let endpoint = setup.endpoint(&["AZURE_STORAGE_ENDPOINT"])?;
    let endpoint =
        endpoint.unwrap_or_else(|| format!("https://{}.blob.core.windows.net", account.to_lowercase()));
    let credentials = if setup.is_anonymous() { None } else { Some(credentials(setup, &account)?) };
    let objects = builder(setup, &account, setup.transport.clone())
        .with_endpoint(endpoint.clone())
        .with_skip_signature(credentials.is_none())
        .with_credentials(
            credentials.clone().unwrap_or_else(|| fixed(AzureCredential::SASToken(Vec::new()))),
        );
    let bucket = Bucket {
        objects: Arc::new(objects.build().map_err(unusable)?),
        service: Service::Azure { credentials, account },
        url: format!("{endpoint}/{}", setup.request.url.host),
        transport: setup.transport.clone(),
        transfers: setup.transfers(&endpoint),
    };
    Ok((bucket, endpoint))
}

fn builder(setup: &Setup<'_>, account: &str, transport: Transport) -> MicrosoftAzureBuilder {
    let builder =
        MicrosoftAzureBuilder::new().with_account(account).with_container_name(&setup.request.url.host);
    builder.with_retry(no_retries()).with_http_connector(transport)
}

fn credentials(setup: &Setup<'_>, account: &str) -> Result<Provider<AzureCredential>> {
    let settings = setup.request.settings;
    let own =
        settings.text("account_key").map(shared_key).or_else(|| settings.text("sas_token").map(signature));
    if let Some(credential) =
        own.or_else(|| setup.variable("AZURE_STORAGE_ACCOUNT_KEY").as_deref().map(shared_key))
    {
        return credential.map(fixed);
    }
    let provider = |builder: MicrosoftAzureBuilder| {
        builder.build().map(|store| store.credentials().clone()).map_err(unusable)
    };
    if let Some(builder) = of_application(setup, account) {
        return Ok(of_service(provider(builder)?, "Microsoft Entra ID"));
    }
    if let Some(token) = setup.variable("AZURE_STORAGE_SAS_TOKEN") {
        return signature(&token).map(fixed);
    }
    let places = [
        "the connection's `account_key` and `sas_token`",
        "AZURE_STORAGE_ACCOUNT_KEY",
        "workload identity (AZURE_CLIENT_ID, AZURE_TENANT_ID and AZURE_FEDERATED_TOKEN_FILE)",
        "a client secret (AZURE_CLIENT_SECRET)",
        "AZURE_STORAGE_SAS_TOKEN",
    ];
    let places = places.map(str::to_owned);
    if !setup.may_ask_instance() {
        return Err(setup.no_credential(&places, "which is turned off"));
    }
    let mut builder =
        builder(setup, account, setup.local_transport(None)?).with_credential_type("managed_identity");
    if let Some(endpoint) = setup.variable("IDENTITY_ENDPOINT") {
        builder = builder.with_msi_endpoint(endpoint);
    }
    if let Some(client) = setup.variable("AZURE_CLIENT_ID") {
        builder = builder.with_client_id(client);
    }
    Ok(setup.of_instance(provider(builder)?, &places))
}

/// What fetches the token of a workload identity, or else of a client secret, if the environment has either.
fn of_application(setup: &Setup<'_>, account: &str) -> Option<MicrosoftAzureBuilder> {
    let mut builder = builder(setup, account, setup.transport.clone())
        .with_client_id(setup.variable("AZURE_CLIENT_ID")?)
        .with_tenant_id(setup.variable("AZURE_TENANT_ID")?);
    if let Some(host) = setup.variable("AZURE_AUTHORITY_HOST") {
        builder = builder.with_authority_host(host.trim_end_matches('/'));
    }
    Some(match setup.variable("AZURE_FEDERATED_TOKEN_FILE") {
        Some(file) => builder.with_federated_token_file(file).with_credential_type("workload_identity"),
        None => builder
            .with_client_secret(setup.variable("AZURE_CLIENT_SECRET")?)
            .with_credential_type("client_secret"),
    })
}

fn shared_key(text: &str) -> Result<AzureCredential> {
    AzureAccessKey::try_new(text.trim())
        .map(AzureCredential::AccessKey)
        .map_err(|_| bad_key("the `account_key` is not Base64"))
}

fn signature(text: &str) -> Result<AzureCredential> {
    split_sas(text)
        .map(AzureCredential::SASToken)
        .map_err(|_| bad_key("the `sas_token` is not a query such as `sv=...&sig=...`"))
}
