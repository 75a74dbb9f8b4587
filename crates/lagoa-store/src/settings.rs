//! The settings of a store, under one name each, from wherever they were given.
//!
//! A later layer overrides an earlier one key by key, but credentials are replaced as a whole: a token
//! from the environment must not go out with a key from a file.

use std::collections::BTreeMap;

use lagoa_table::{Error, Result};
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use serde::{Deserialize, Serialize};

use crate::address::{Bucket, Cloud};

pub(crate) const ANONYMOUS: &str = "skip_signature";
pub(crate) const ENDPOINT: &str = "endpoint";
pub(crate) const PROFILE: &str = "profile";
pub(crate) const REGION: &str = "region";
pub(crate) const TOKEN: &str = "token";
const CONNECTION_STRING: &str = "connection_string";

/// The parts of the names of the settings that say who the user is.
const CREDENTIALS: [&str; 13] = [
    "access_key",
    "account_key",
    "client_id",
    "client_secret",
    "credentials",
    "role_",
    "sas_key",
    "service_account",
    "tenant_id",
    "use_azure_cli",
    ANONYMOUS,
    PROFILE,
    TOKEN,
];

/// Iceberg's properties and the variables that `object_store` does not know, with their settings.
const ALIASES: [(Cloud, &str, &str); 24] = [
    (Cloud::S3, "s3.access-key-id", "access_key_id"),
    (Cloud::S3, "s3.secret-access-key", "secret_access_key"),
    (Cloud::S3, "s3.session-token", "session_token"),
    (Cloud::S3, "s3.endpoint", ENDPOINT),
    (Cloud::S3, "s3.region", REGION),
    (Cloud::S3, "client.region", REGION),
    (Cloud::S3, "aws_default_region", REGION),
    (Cloud::S3, "aws_endpoint_url_s3", ENDPOINT),
    (Cloud::S3, "aws_ec2_metadata_service_endpoint", "metadata_endpoint"),
    (Cloud::S3, PROFILE, PROFILE),
    (Cloud::Azure, "adls.auth.shared-key.account.name", "account_name"),
    (Cloud::Azure, "adls.auth.shared-key.account.key", "account_key"),
    (Cloud::Azure, "adls.account-name", "account_name"),
    (Cloud::Azure, "adls.account-key", "account_key"),
    (Cloud::Azure, "adls.sas-token", "sas_key"),
    (Cloud::Azure, "adls.token", TOKEN),
    (Cloud::Azure, "adls.connection-string", CONNECTION_STRING),
    (Cloud::Azure, "azure_storage_connection_string", CONNECTION_STRING),
    (Cloud::Azure, "azure_storage_account", "account_name"),
    (Cloud::Azure, "azure_storage_key", "account_key"),
    (Cloud::Azure, CONNECTION_STRING, CONNECTION_STRING),
    (Cloud::Google, "gcs.oauth2.token", TOKEN),
    (Cloud::Google, "gcs.service.host", ENDPOINT),
    (Cloud::Google, "gcs.no-auth", ANONYMOUS),
];

/// The one name of a setting that may be spelled as `key`: `object_store`'s, without the cloud's prefix.
fn name_of(cloud: Cloud, key: &str) -> Option<String> {
    let key = key.to_ascii_lowercase();
    if let Some((.., name)) = ALIASES.iter().find(|(of, alias, _)| *of == cloud && *alias == key) {
        return Some((*name).to_owned());
    }
    let full = match (cloud, key.as_str()) {
        (_, "anonymous") => ANONYMOUS.to_owned(),
        (Cloud::Google, ENDPOINT | TOKEN) => key,
        (Cloud::S3, _) => key.parse::<AmazonS3ConfigKey>().ok()?.as_ref().to_owned(),
        (Cloud::Azure, _) => key.parse::<AzureConfigKey>().ok()?.as_ref().to_owned(),
        (Cloud::Google, _) => key.parse::<GoogleConfigKey>().ok()?.as_ref().to_owned(),
    };
    let prefixes = ["aws_", "azure_storage_", "azure_", "google_"];
    match prefixes.iter().find_map(|prefix| full.strip_prefix(prefix)).unwrap_or(&full) {
        "bucket" | "container_name" | "copy_if_not_exists" => None,
        "base_url" => Some(ENDPOINT.to_owned()),
        name => Some(name.to_owned()),
    }
}

fn is_credential(name: &str) -> bool {
    CREDENTIALS.iter().any(|part| name.contains(part))
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(crate) fn is_true(text: &str) -> bool {
    ["true", "1", "yes", "y", "on"].iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// It has no `Debug`, since it holds secrets.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings(BTreeMap<String, String>);

impl Settings {
    /// What a user wrote, where an unknown key is a mistake.
    pub fn written(cloud: Cloud, place: &str, pairs: &BTreeMap<String, String>) -> Result<Self> {
        if let Some(key) = pairs.keys().find(|key| name_of(cloud, key).is_none()) {
            let usual = match cloud {
                Cloud::S3 => "region, access_key_id, secret_access_key, session_token, profile",
                Cloud::Azure => "account_name, account_key, sas_token, connection_string",
                Cloud::Google => "service_account_path, service_account_key, token",
            };
            return Err(Error::invalid(format!("the storage {place} has the unknown setting {key:?}"))
                .hint(format!("the usual ones are endpoint, {usual} and anonymous")));
        }
        Ok(Self::known(cloud, pairs))
    }

    /// The `pairs` that are settings of the cloud. Of two spellings, the later wins.
    pub fn known(cloud: Cloud, pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let mut settings = Self::default();
        for (key, value) in pairs {
            match (name_of(cloud, key.as_ref()).as_deref(), value.as_ref().trim()) {
                (None, _) | (_, "") => {}
                (Some(ANONYMOUS), value) if !is_true(value) => {}
                (Some(CONNECTION_STRING), text) => settings.set_connection(text),
                (Some(name), value) => settings.set(name, value),
            }
        }
        settings
    }

    pub fn of_environment(cloud: Cloud) -> Self {
        let prefix = match cloud {
            Cloud::S3 => "AWS_",
            Cloud::Azure => "AZURE_",
            Cloud::Google => "GOOGLE_",
        };
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let mut names: Vec<_> = names.filter(|name| name.starts_with(prefix)).collect();
        // So AWS_REGION follows AWS_DEFAULT_REGION, and AWS_ENDPOINT_URL_S3 follows AWS_ENDPOINT_URL.
        names.sort_unstable();
        let mut settings = Self::known(cloud, names.iter().filter_map(|name| Some((name, variable(name)?))));
        match (cloud, variable("IDENTITY_ENDPOINT"), variable("STORAGE_EMULATOR_HOST")) {
            (Cloud::Azure, Some(endpoint), _) => settings.set("msi_endpoint", &endpoint),
            (Cloud::Google, _, Some(host)) => {
                let endpoint = if host.contains("://") { host } else { format!("http://{host}") };
                settings.overlay(&Self::known(cloud, [(ENDPOINT, endpoint.as_str()), (ANONYMOUS, "true")]));
            }
            _ => {}
        }
        settings
    }

    /// What a catalog gives for a table. Azure's properties may end in the account that they are for.
    pub fn vended(bucket: &Bucket, properties: &BTreeMap<String, String>) -> Self {
        let is_ours = |host: &str| {
            bucket.account.as_ref().is_none_or(|(account, _)| host.split('.').next() == Some(account))
        };
        let pairs = properties.iter().filter(|(key, _)| key.contains('.')).map(|(key, value)| {
            let general = ["adls.sas-token", "adls.connection-string"].into_iter().find(|general| {
                key.strip_prefix(general).and_then(|rest| rest.strip_prefix('.')).is_some_and(is_ours)
            });
            (general.unwrap_or(key), value)
        });
        Self::known(bucket.cloud, pairs)
    }

    /// Takes an Azure connection string, or the bare endpoint that Iceberg calls one.
    fn set_connection(&mut self, text: &str) {
        if text.starts_with("http") {
            return self.set(ENDPOINT, text);
        }
        let parts: BTreeMap<_, _> = text.split(';').filter_map(|part| part.trim().split_once('=')).collect();
        if let (Some(account), Some(domain)) = (parts.get("AccountName"), parts.get("EndpointSuffix")) {
            self.set(ENDPOINT, &format!("https://{account}.blob.{domain}"));
        }
        for (part, name) in [
            ("AccountName", "account_name"),
            ("AccountKey", "account_key"),
            ("SharedAccessSignature", "sas_key"),
            ("BlobEndpoint", ENDPOINT),
            ("UseDevelopmentStorage", "use_emulator"),
        ] {
            if let Some(value) = parts.get(part) {
                self.set(name, value);
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), value.to_owned());
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn has_credentials(&self) -> bool {
        self.0.keys().any(|name| is_credential(name))
    }

    pub fn overlay(&mut self, above: &Self) {
        if above.has_credentials() {
            self.0.retain(|name, _| !is_credential(name));
        }
        self.0.extend(above.0.clone());
    }

    /// `text`, which a server or a library wrote, fit to show: one short line with no secret.
    pub fn scrub(&self, text: &str) -> String {
        let is_secret =
            |name: &str| ["key", "secret", TOKEN, "proxy_url"].iter().any(|part| name.contains(part));
        let secrets = self.iter().filter(|(name, value)| is_secret(name) && value.len() > 3);
        let text = secrets.fold(text.to_owned(), |text, (_, secret)| text.replace(secret, "***"));
        text.chars().take_while(|char| !char.is_control()).take(300).collect()
    }
}
