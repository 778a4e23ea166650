//! The promises on a fleet under load, while its processes are killed and paused and its links are cut.

mod checker;
mod evidence;
mod load;
mod world;

use std::{collections::BTreeMap, env, time::Duration};

use tokio::time::{Instant, sleep};

use self::{
    checker::{Breach, check},
    load::Load,
    world::{Fault, GATEWAYS, World},
};
use crate::support::{cluster::Cluster, proxy::Flow};

/// How long anything may take that only has to happen in the end.
const EVENTUALLY: Duration = Duration::from_secs(120);
/// In milliseconds. Some faults end within a lease, and some outlast a lease and an election.
const HELD: std::ops::Range<u64> = 1_000..8_000;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Deals every kind of fault once before any comes again. A round has one for a gateway and one for NATS.
fn deal(random: &mut fastrand::Rng) -> Vec<[Fault; 2]> {
    let mut gateway = || random.usize(..GATEWAYS);
    let mut of_gateways = [
        Fault::KillGateway(gateway()),
        Fault::PauseGateway(gateway()),
        Fault::Links(gateway(), Flow::Cut),
        Fault::Links(gateway(), Flow::Stalled),
        Fault::Links(gateway(), Flow::ReadsStalled),
    ];
    let mut server = || random.usize(..Cluster::SIZE);
    let mut of_servers = [
        Fault::KillNats(server()),
        Fault::PauseNats(server()),
        Fault::Routes(server(), Flow::Cut),
        Fault::Routes(server(), Flow::Stalled),
        Fault::None,
    ];
    random.shuffle(&mut of_gateways);
    random.shuffle(&mut of_servers);
    of_gateways.into_iter().zip(of_servers).map(Into::into).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_promise_holds() {
    let (seed, seconds) = (setting("FAULTS_SEED", 1), setting("FAULTS_SECONDS", 25));
    let (mut random, mut rounds, mut recoveries) = (fastrand::Rng::with_seed(seed), Vec::new(), Vec::new());
    let mut world = World::start(&[]).await;
    let (load, warming) = (Load::start(&world, seed), Instant::now());
    load.until_every_node_serves().await;
    // So that the checker has something to check, however little gets through later.
    while load.history().calls_after_revocation().next().is_none() || world.provider.state().refreshes == 0 {
        assert!(warming.elapsed() < EVENTUALLY, "no token was revoked and tried, or none was refreshed");
        sleep(Duration::from_millis(100)).await;
    }
    let (began, mut injected) = (Instant::now(), BTreeMap::<String, usize>::new());

    while began.elapsed().as_secs() < seconds {
        if rounds.is_empty() {
            rounds = deal(&mut random);
        }
        let (faults, held) = (rounds.pop().unwrap(), Duration::from_millis(random.u64(HELD)));
        for fault in faults.into_iter().filter(|fault| *fault != Fault::None) {
            *injected.entry(fault.kind()).or_default() += 1;
            world.inject(fault).await;
        }
        sleep(held).await;
        let healed = Instant::now();
        for fault in faults.into_iter().rev() {
            world.heal(fault).await;
        }
        load.until_every_node_serves().await;
        println!("{faults:?} for {held:.1?}: both gateways serve {:.1?} later", healed.elapsed());
        recoveries.push(healed.elapsed());
        sleep(Duration::from_millis(random.u64(500..1_500))).await;
    }

    let (ran, history) = (began.elapsed(), load.stop().await);
    let evidence = evidence::gather(&world, history).await;
    recoveries.sort();
    println!("seed {seed}, {ran:.0?}\nfaults: {injected:?}\n{evidence}");
    println!(
        "recovery: median {:.1?}, longest {:.1?}",
        recoveries[recoveries.len() / 2],
        recoveries.last().unwrap()
    );
    let breaches = check(&evidence);
    assert!(
        breaches.is_empty(),
        "{} breaches with seed {seed}: {:#?}",
        breaches.len(),
        &breaches[..breaches.len().min(20)]
    );
    let is_felt = |told: &str| ["not_sent", "no reply", "http 503"].contains(&told);
    assert!(
        evidence.history.calls.iter().any(|call| is_felt(&call.told)) || recoveries.len() < 3,
        "no fault was felt"
    );
}

/// The switch exists only in a debug build.
#[cfg(debug_assertions)]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn without_leases_the_checker_finds_calls_sent_after_their_revocation() {
    let mut world = World::start(&[("TOOLGATE_TEST_IGNORE_LEASES", "1")]).await;
    let load = Load::start(&world, 1);
    let (deaf, deadline) = (Fault::Links(1, Flow::ReadsStalled), Instant::now() + EVENTUALLY);
    while !load.history().calls_after_revocation().any(|call| call.told == "ok") && Instant::now() < deadline
    {
        load.until_every_node_serves().await;
        sleep(Duration::from_secs(1)).await;
        world.inject(deaf).await;
        sleep(Duration::from_secs(2)).await;
        world.heal(deaf).await;
    }

    let breaches = check(&evidence::gather(&world, load.stop().await).await);

    assert!(breaches.iter().any(|breach| matches!(breach, Breach::SentAfterRevocation(_))), "{breaches:?}");
}
