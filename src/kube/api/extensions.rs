//! What the API server calls out to: admission webhooks and APIServices.

use serde::Deserialize;

use super::metadata::{BasicMetadata, ConditionStatus, Conditions, explanation};
use super::selector::Selector;
use super::{Listing, list};
use crate::host::{Halt, View};

#[derive(Debug, Deserialize)]
pub struct WebhookConfiguration {
    #[serde(default)]
    pub webhooks: Vec<Webhook>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    pub name: String,
    client_config: ClientConfig,
    #[serde(default)]
    pub namespace_selector: Selector,
}

#[derive(Debug, Deserialize)]
struct ClientConfig {
    service: Option<ServiceReference>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct ServiceReference {
    pub namespace: String,
    pub name: String,
    pub port: Option<u16>,
}

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

impl WebhookConfiguration {
    pub fn mutating(host: &View<'_>) -> Result<Listing<Self>, Halt> {
        list(host, &format!("{ADMISSION}/mutatingwebhookconfigurations"))
    }

    pub fn validating(host: &View<'_>) -> Result<Listing<Self>, Halt> {
        list(host, &format!("{ADMISSION}/validatingwebhookconfigurations"))
    }
}

impl Webhook {
    /// Returns the Service that the webhook is called through, unless it is called by a URL.
    pub fn service(&self) -> Option<&ServiceReference> {
        self.client_config.service.as_ref()
    }
}

#[derive(Debug, Deserialize)]
pub struct ApiService {
    pub metadata: BasicMetadata,
    spec: ApiServiceSpec,
    #[serde(default)]
    status: ApiServiceStatus,
}

#[derive(Debug, Deserialize)]
struct ApiServiceSpec {
    service: Option<ServiceReference>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ApiServiceStatus {
    conditions: Conditions,
}

impl ApiService {
    pub fn list(host: &View<'_>) -> Result<Listing<Self>, Halt> {
        list(host, "/apis/apiregistration.k8s.io/v1/apiservices")
    }

    /// Returns the Service behind it, unless the API server serves it itself.
    pub fn service(&self) -> Option<&ServiceReference> {
        self.spec.service.as_ref()
    }

    /// Explains why it is unavailable, if it is.
    pub fn why_unavailable(&self) -> Option<String> {
        let available = self.status.conditions.find("Available")?;
        (available.status == ConditionStatus::False).then(|| {
            explanation(available.reason.as_deref(), available.message.as_deref())
                .unwrap_or_else(|| "its Available condition is false".into())
        })
    }
}
