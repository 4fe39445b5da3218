//! The worker's own main loop.

use super::interpreter::Interpreter;
use super::messages::{Message, Order, send};
use super::recorder::Progress;
use super::session::Session;
use crate::case::parse;
use crate::judge::{Stop, Trace};
use crate::platform::Host;
use std::error::Error;
use std::io::{BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

/// Set for a process that is to be a worker. Its value is the device to use.
pub const WORKER_VARIABLE: &str = "MEMBACK_AS_WORKER";

/// If this process was started as a worker, works until it is told to exit, and never returns.
pub fn run_if_asked() {
    let Ok(device) = std::env::var(WORKER_VARIABLE) else { return };
    let ended = work(&device).inspect_err(|error| eprintln!("memback worker ({WORKER_VARIABLE} is set): {error}"));
    std::process::exit(if ended.is_ok() { 0 } else { 2 });
}

fn work(device: &str) -> Result<(), Box<dyn Error>> {
    let device = serde_json::from_str(device)?;
    let channel = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let mut progress = Progress::new(crate::system::take_stdout()?)?;
    let host = Host::inspect(device);
    send(&channel, &Message::Ready(host.clone()))?;
    let host = host?;
    // Never dropped: a worker exits without cleaning up.
    let mut session = std::mem::ManuallyDrop::new(None::<Session>);
    let mut prepared = None;
    for line in BufReader::new(&channel).lines() {
        match (serde_json::from_str(&line?)?, &mut *session, &prepared) {
            (Order::Prepare(job), session, _) => {
                let loaded = parse(&job.text).map_err(|mistake| Stop::Broken(mistake.into())).and_then(|case| {
                    let loaded = session.take().map_or_else(|| Session::load(device, &host, &job, &case), Ok)?;
                    let description = session.insert(loaded).description.clone();
                    if let Some(lacking) = description.lacks(&case.needs) {
                        return Err(Stop::Skipped(format!("{} lacks {lacking}", job.allocator)));
                    }
                    prepared = Some((job, case));
                    Ok(description)
                });
                send(&channel, &Message::Prepared(loaded))?;
            }
            (Order::Go(go), Some(session), Some((job, case))) => {
                progress.restart()?;
                let gathering = || drop(send(&channel, &Message::Gathering));
                let trace = match session.open(&go, job) {
                    Ok(()) => Interpreter::new(session, job, case, &go, &mut progress).run(&gathering),
                    Err(stop) => Trace::from(stop),
                };
                send(
                    &channel,
                    &Message::Done { trace: trace.into(), abilities: session.abilities, holdings: session.holdings() },
                )?;
            }
            _ => break,
        }
    }
    session.iter_mut().for_each(|session| session.backend.exit());
    Ok(())
}
