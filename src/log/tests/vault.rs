//! Keeping and erasing values in the vault.

use toolgate_events::{
    MemberId, SecretId,
    control::{MemberAdded, MemberConfig, MemberRemoved, MemberUpdated, Role},
};

use super::*;
use crate::log::store::VAULT;

fn holds(path: &Path, bytes: &[u8]) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.into_iter().any(|entry| holds(&entry.unwrap().path(), bytes)),
        Err(_) => fs::read(path).is_ok_and(|content| content.windows(bytes.len()).any(|part| part == bytes)),
    }
}

async fn get(log: &Log, id: SecretId) -> Option<String> {
    log.vault().get(id).await.unwrap()
}

/// A new value's id, and the message that holds it.
async fn put(log: &Log, value: &str) -> (SecretId, Outgoing) {
    let (id, nats) = (log.vault().put(&value).await.unwrap(), &log.0.store.nats);
    (id, stored(nats, VAULT, nats.last_sequence(VAULT).await.unwrap()).await)
}

#[tokio::test]
async fn erased_values_leave_the_disk_and_the_others_survive_a_crash() {
    let (folder, log) = new_log().await;
    let mut values = Vec::new();
    for index in 0..6 {
        values.push(put(&log, &format!("secret value {index}")).await);
    }
    assert!(!holds(folder.path(), b"secret value"));
    let erased = [5, 0, 2];
    for index in erased {
        let (id, message) = &values[index];
        assert!(holds(folder.path(), &message.payload));
        log.vault().erase(*id).await.unwrap();
        assert!(!holds(folder.path(), &message.payload));
        assert_eq!(get(&log, *id).await, None);
        log.vault().erase(*id).await.unwrap();
    }
    crash_server(&folder, &log).await;
    values.push(put(&log, "secret value 6").await);
    let log = reopen(&folder, log).await;
    for (index, (id, _)) in values.iter().enumerate() {
        assert_eq!(get(&log, *id).await, (!erased.contains(&index)).then(|| format!("secret value {index}")));
    }
    log.close().await;
}

#[tokio::test]
async fn foreign_messages_neither_shadow_nor_revive_a_value() {
    let (folder, log) = new_log().await;
    let stranger = stranger(&folder).await;
    let ((kept, first), (erased, second)) = (put(&log, "kept").await, put(&log, "erased").await);
    stranger.append(Outgoing { subject: first.subject.clone(), ..second.clone() }).await.unwrap();
    for subject in [first.subject.as_str(), "toolgate.vault.root", "toolgate.vault.other.name"] {
        stranger.append(Outgoing::new(subject.into(), b"noise".into())).await.unwrap();
    }
    let log = reopen(&folder, log).await;
    assert_eq!(get(&log, kept).await.unwrap(), "kept");

    log.vault().erase(erased).await.unwrap();
    log.0.store.nats.append(second).await.unwrap();
    assert_eq!(get(&log, erased).await, None);
    log.close().await;
}

#[tokio::test]
async fn a_value_that_is_not_in_memory_is_fetched() {
    let (_folder, log) = new_log().await;
    let id = SecretId::generate();
    assert_eq!(get(&log, id).await, None);
    let subject = format!("toolgate.vault.{id}");
    for payload in [b"noise".into(), log.0.keys.vault.encrypt(&subject, br#""late""#)] {
        log.0.store.nats.append(Outgoing::new(subject.clone(), payload)).await.unwrap();
    }
    assert_eq!(get(&log, id).await.unwrap(), "late");
    let error = log.vault().get::<u32>(id).await.unwrap_err();
    assert!(matches!(&error, LogError::Invalid(cause) if !cause.contains("late")));
    log.close().await;
}

#[tokio::test]
async fn released_values_are_erased_by_the_commit_or_else_at_the_next_start() {
    let (folder, log) = new_log().await;
    let member = MemberId::generate();
    let config =
        |profile| MemberConfig { profile, role: Role::Member, permissions: [].into(), disabled: false };
    let ((old, old_message), (new, new_message)) = (put(&log, "old").await, put(&log, "new").await);
    commit(&log, MemberAdded { member, config: config(old) }).await.unwrap();
    commit(&log, MemberUpdated { member, config: config(old) }).await.unwrap();
    assert_eq!(get(&log, old).await.unwrap(), "old");
    commit(&log, MemberUpdated { member, config: config(new) }).await.unwrap();
    assert!(!holds(folder.path(), &old_message.payload));

    // As if the gateway had died between the event and the erasure.
    log.0.store.nats.append(old_message.clone()).await.unwrap();
    let log = reopen(&folder, log).await;
    assert!(!holds(folder.path(), &old_message.payload));
    assert_eq!((get(&log, old).await, get(&log, new).await), (None, Some("new".into())));

    commit(&log, MemberRemoved { member }).await.unwrap();
    assert!(!holds(folder.path(), &new_message.payload));
    log.close().await;
}

#[tokio::test]
async fn any_mix_of_writes_erasures_and_restarts_keeps_exactly_the_live_values() {
    let mut random = fastrand::Rng::with_seed(7);
    let (folder, mut log) = new_log().await;
    let (mut live, mut erased) = (Vec::new(), Vec::new());
    for step in 1..=90 {
        match random.u8(..20) {
            0 => crash_server(&folder, &log).await,
            1..=8 if !live.is_empty() => {
                let (id, _) = live.swap_remove(random.usize(..live.len()));
                log.vault().erase(id).await.unwrap();
                erased.push(id);
            }
            kind => {
                let value = step.to_string().repeat(if kind > 14 { 5_000 } else { 1 });
                live.push((log.vault().put(&value).await.unwrap(), value));
            }
        }
        if step % 30 == 0 {
            log = reopen(&folder, log).await;
            for (id, value) in &live {
                assert!(get(&log, *id).await.as_ref() == Some(value), "lost by step {step}");
            }
            for id in &erased {
                assert!(get(&log, *id).await.is_none(), "revived by step {step}");
            }
        }
    }
    log.close().await;
}

#[tokio::test]
async fn the_vault_loads_with_a_whole_block_and_its_tail_erased() {
    let (folder, log) = new_log().await;
    let (nats, filler) = (&log.0.store.nats, SecretId::generate());
    let fill = async |block: u64| {
        while !blocks(&folder, VAULT).join(format!("{block}.blk")).exists() {
            nats.append(Outgoing::new(format!("toolgate.vault.{filler}"), vec![0; 1_000_000])).await.unwrap();
        }
    };
    fill(3).await;
    let (kept, (last, _)) = (put(&log, "kept").await.0, put(&log, "last").await);
    log.vault().erase(filler).await.unwrap();
    log.vault().erase(last).await.unwrap();
    let log = reopen(&folder, log).await;
    assert_eq!((get(&log, kept).await, get(&log, last).await), (Some("kept".into()), None));
    log.close().await;
}
