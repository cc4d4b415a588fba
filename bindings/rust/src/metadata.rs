//! What a model says about itself.

use std::collections::BTreeMap;

use crate::calls::check;
use crate::layer::abi;
use crate::{Session, ffi};

/// The descriptive fields of a model's file. One that is absent is empty or 0.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// The tool that wrote the model.
    pub producer_name: String,
    /// That tool's version.
    pub producer_version: String,
    /// The model's namespace.
    pub domain: String,
    /// The model's own version.
    pub version: i64,
    /// The model's description.
    pub description: String,
    /// The name of the main graph.
    pub graph_name: String,
    /// The description of the main graph.
    pub graph_description: String,
    /// The model's `metadata_props`, such as a classifier's labels.
    pub custom: BTreeMap<String, String>,
}

impl Session {
    /// Copies the model's descriptive fields.
    pub fn metadata(&self) -> Metadata {
        let mut info = ffi::ModelInfo::default();
        // SAFETY: the session is live, and so are the strings and the arrays that it returns.
        unsafe {
            check(ffi::tenon_session_get_model(self.handle(), &mut info))
                .expect("the arguments are valid");
            let texts = |start| {
                abi::slice(start, info.key_count)
                    .iter()
                    .map(|&text| abi::string(text))
            };
            Metadata {
                producer_name: abi::string(info.producer_name),
                producer_version: abi::string(info.producer_version),
                domain: abi::string(info.domain),
                version: info.version,
                description: abi::string(info.description),
                graph_name: abi::string(info.graph_name),
                graph_description: abi::string(info.graph_description),
                custom: texts(info.keys).zip(texts(info.values)).collect(),
            }
        }
    }
}
