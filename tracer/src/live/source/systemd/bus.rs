//! What kstrace asks systemd.

use std::collections::HashMap;

use decode::files::Root;
use events::{Boot, Nanos, Unit};
use zbus::{OwnedObjectPath, OwnedVariant, Variant};

use super::socket::Socket;
use crate::live::source::clock;

const MANAGER_PATH: &str = "/org/freedesktop/systemd1";
const MANAGER: &str = "org.freedesktop.systemd1.Manager";
const PROPERTIES: &str = "org.freedesktop.DBus.Properties";
const MAX_NAMES: usize = 256;

pub struct Bus(Socket);

/// A unit, and the files that define it.
pub struct Loaded {
    pub unit: Unit,
    pub files: Vec<String>,
}

fn failed(error: zbus::Error) -> String {
    format!("systemd's answer cannot be read: {error}")
}

fn unit_path(name: &str) -> String {
    let escaped = name.bytes().enumerate().map(|(index, byte)| {
        if byte.is_ascii_alphabetic() || (index > 0 && byte.is_ascii_digit()) {
            char::from(byte).to_string()
        } else {
            format!("_{byte:02x}")
        }
    });
    format!("{MANAGER_PATH}/unit/{}", escaped.collect::<String>())
}

/// Every string in a value, however it is nested.
fn strings(value: &Variant<'_>) -> Vec<String> {
    match value {
        Variant::Str(text) if !text.is_empty() => vec![text.to_string()],
        Variant::Array(items) => items.iter().take(MAX_NAMES).flat_map(strings).collect(),
        Variant::Structure(fields) => fields.fields().iter().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

fn time(value: &Variant<'_>) -> Option<Nanos> {
    if let Variant::U64(micros @ 1..) = value {
        Some(clock::from_monotonic_us(*micros))
    } else {
        None
    }
}

impl Bus {
    pub async fn connect(root: &Root) -> Result<Self, String> {
        Socket::connect(root).await.map(Self)
    }

    async fn get(
        &mut self,
        path: &str,
        interface: &str,
        property: &str,
    ) -> Result<OwnedVariant, String> {
        self.0
            .call(path, PROPERTIES, "Get", &(interface, property))
            .await?
            .body()
            .deserialize()
            .map_err(failed)
    }

    pub async fn boot(&mut self) -> Result<Boot, String> {
        let mut of = async |property| {
            self.get(MANAGER_PATH, MANAGER, property).await.map(|value| time(&value))
        };
        Ok(Boot {
            userspace_ns: of("UserspaceTimestampMonotonic").await?.unwrap_or(0),
            loaded_ns: of("UnitsLoadFinishTimestampMonotonic").await.unwrap_or_default(),
            finished_ns: of("FinishTimestampMonotonic").await?,
        })
    }

    /// The units that exist and match a pattern.
    pub async fn matching(&mut self, patterns: &[String]) -> Result<Vec<String>, String> {
        type Row = (
            String,
            String,
            String,
            String,
            String,
            String,
            OwnedObjectPath,
            u32,
            String,
            OwnedObjectPath,
        );
        let reply = self
            .0
            .call(MANAGER_PATH, MANAGER, "ListUnitsByPatterns", &(&["loaded"][..], patterns))
            .await?;
        Ok(reply
            .body()
            .deserialize::<Vec<Row>>()
            .map_err(failed)?
            .into_iter()
            .map(|row| row.0)
            .collect())
    }

    /// Those that have a file. systemd unloads a unit that is disabled and idle.
    pub async fn installed(&mut self, names: &[String]) -> Vec<String> {
        let mut found = Vec::new();
        for name in names {
            if self.0.call(MANAGER_PATH, MANAGER, "GetUnitFileState", name).await.is_ok() {
                found.push(name.clone());
            }
        }
        found
    }

    pub async fn unit(&mut self, name: &str) -> Result<Loaded, String> {
        let reply = self
            .0
            .call(&unit_path(name), PROPERTIES, "GetAll", &"org.freedesktop.systemd1.Unit")
            .await?;
        let all: HashMap<String, OwnedVariant> = reply.body().deserialize().map_err(failed)?;
        let names = |properties: &[&str]| {
            let mut names: Vec<String> = properties
                .iter()
                .filter_map(|property| all.get(*property))
                .flat_map(|value| strings(value))
                .collect();
            names.sort();
            names
        };
        let at = |property: &str| time(all.get(&format!("{property}TimestampMonotonic"))?);
        let state = names(&["ActiveState"]).concat();
        // A unit that a condition skips takes no time, but still passes its ordering on.
        let started_ns = at("InactiveExit").or(at("Condition"));
        let since_start = |at_ns: &Nanos| Some(*at_ns) >= started_ns;
        let ended_ns = at("ActiveEnter")
            .filter(since_start)
            .or(at("InactiveEnter").filter(since_start))
            .or(started_ns);
        let job = all.get("Job").map(|job| &**job);
        let unit = Unit {
            name: name.to_owned(),
            is_kubelet: false,
            is_runtime: false,
            has_job: matches!(job, Some(Variant::Structure(job)) if matches!(job.fields(), [Variant::U32(1..), ..])),
            started_ns,
            ended_ns: ended_ns.filter(|_| state != "activating"),
            after: names(&["After"]),
            requires: names(&["Requires", "Requisite", "BindsTo"]),
            state,
        };
        Ok(Loaded { unit, files: [names(&["FragmentPath"]), names(&["DropInPaths"])].concat() })
    }

    pub async fn environment_files(&mut self, service: &str) -> Result<Vec<String>, String> {
        Ok(strings(
            &*self
                .get(&unit_path(service), "org.freedesktop.systemd1.Service", "EnvironmentFiles")
                .await?,
        ))
    }

    pub async fn main_pid(&mut self, service: &str) -> Option<u32> {
        u32::try_from(
            self.get(&unit_path(service), "org.freedesktop.systemd1.Service", "MainPID")
                .await
                .ok()?,
        )
        .ok()
    }
}
