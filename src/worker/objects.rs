//! Sends each plain step to the allocator, and carries out those that deal in streams, pools, contexts
//! and other objects.

use super::buffers::address;
use super::interpreter::{Flow, Interpreter};
use super::names::{Group, Origin, Place};
use crate::case::*;
use crate::model::*;
use crate::units::KIB;

/// The local memory of the `local` kernel, for each thread that the GPU can hold.
const LOCAL_ARRAY: i64 = 16 * KIB;

impl<'a> Interpreter<'a> {
    /// Carries out a step that is no block and reads no meter.
    pub(super) fn act(&mut self, step: &'a Step, failing: bool) -> Flow {
        let total = self.gpu().total;
        match &step.action {
            Action::Alloc(alloc) => return self.alloc(step, alloc, failing),
            Action::Free(free) => return self.free(free, failing),
            Action::Create(create) => return self.create(step, create),
            Action::Verify(name) => return self.verify(step.at, name),
            Action::Copy { from, to } => return self.copy(from, to),
            Action::Launch(launch) => return self.launch(step, launch),
            Action::Reset => return self.reset(),
            Action::Touch(name, from) => {
                return self
                    .write(name, *from, |this, buffer, byte, from| this.apply(&Op::Fill { buffer, byte, from }));
            }
            Action::Prefetch(name, to) => {
                return self.each(name, |this, buffer, index| {
                    this.apply(&Op::Prefetch { buffer, to: *to })?;
                    if *to == Side::Device {
                        this.populate(name, index);
                    }
                    Ok(())
                });
            }
            Action::Advise(name, advice) => {
                self.each(name, |this, buffer, _| this.raw(&Raw::Advise { buffer, advice: *advice }).map(drop))?;
                // Advice changes what a touch puts on the device.
                self.count_managed(0, false);
                return Ok(());
            }
            Action::Attach { name, to, stream } => {
                let stream = self.handle(stream);
                return self.each(name, |this, buffer, _| this.raw(&Raw::Attach { buffer, to: *to, stream }).map(drop));
            }
            Action::Destroy(destroy) => {
                return self.names.take(destroy).iter().try_for_each(|group| Ok(self.destroy(group)?));
            }
            Action::Forget(name) => {
                self.names.forget(&name.text);
                return Ok(());
            }
            Action::Sync(name) => match name.as_ref().and_then(|name| self.names.group(&name.text)) {
                Some(group) if group.origin.class == Class::Object(Object::Event) => {
                    self.raw(&Raw::SyncEvent { event: self.handle(name) })
                }
                _ => self.apply(&Op::Sync { stream: self.handle(name) }),
            },
            Action::Trim(cache) => self.apply(&Op::Trim { cache: *cache }),
            Action::TrimPool { pool, keep } => {
                self.raw(&Raw::TrimPool { pool: self.handle(pool), keep: keep.on(total) })
            }
            Action::Set { setting, value, pool } => {
                self.admit_limit(*setting, value.on(total))?;
                self.raw(&Raw::Set { setting: *setting, value: value.on(total), pool: self.handle(pool) })
            }
            Action::Record { event, stream } | Action::Wait { event, stream } => {
                let (event, stream) = (self.single(Some(event)).map_or(0, |event| event.address), self.handle(stream));
                self.raw(&if matches!(step.action, Action::Record { .. }) {
                    Raw::Record { event, stream }
                } else {
                    Raw::Wait { event, stream }
                })
            }
            Action::Mark(_) | Action::Expect(_) | Action::Fails { .. } | Action::Block(..) => return Ok(()),
        }?;
        Ok(())
    }

    /// A stack is set aside for every thread that the GPU can hold, and the heap once.
    fn admit_limit(&mut self, setting: Setting, value: i64) -> Flow {
        let (slot, bytes) = match setting {
            Setting::Stack => (0, value.saturating_mul(self.gpu().threads)),
            Setting::Heap => (1, value),
            Setting::Threshold => return Ok(()),
        };
        self.admit(Footprint { device: (bytes - self.limits[slot]).max(0), ..Footprint::default() })?;
        self.limits[slot] = bytes;
        Ok(())
    }

    fn create(&mut self, step: &Step, create: &'a Create) -> Flow {
        let (kind, of) = (create.kind, self.single(create.of.as_ref()));
        let shared = create.of.as_ref().zip(self.go.part.as_ref()).and_then(|(name, part)| part.shared.get(&name.text));
        let shared = shared.filter(|_| kind == Object::View);
        let given = create.size.map(|size| size.on(self.gpu().total));
        let size = given.or(shared.map(|shared| shared.size)).or(of.map(|of| of.size)).unwrap_or(0);
        let origin = self.origin(step, &create.name, Class::Object(kind));
        self.admit(Footprint::of(origin.class, given.unwrap_or(0), create.count))?;
        for _ in 0..create.count {
            let reply = match (kind, shared) {
                (Object::Stream, _) => self.apply(&Op::CreateStream),
                (Object::View, Some(shared)) => self.raw(&Raw::Import { shared: shared.handle.clone(), size }),
                (Object::View, None) => Err(OpError::broken("the parent did not share this buffer")),
                _ => {
                    let (of, range) = (of.map_or(0, |of| of.address), self.handle(&create.range));
                    self.raw(&Raw::Create { kind, size, of, range, frees: create.frees })
                }
            };
            let buffer = Buffer {
                id: self.next_id(),
                address: address(reply?)?,
                size,
                kind: origin.class.memory().unwrap_or(Kind::Device),
            };
            self.streams.extend((kind == Object::Stream).then_some((buffer.id, buffer.address)));
            // A retained handle is a second name for memory that is counted already.
            let retained = kind == Object::Handle && given.is_none();
            self.adopt(Origin { alias: retained, ..origin }, buffer, &None)?;
        }
        if let Some((shared, member)) = shared.zip(self.names.members(&create.name.text).first_mut()) {
            member.pattern = shared.pattern.clone();
        }
        Ok(())
    }

    pub(super) fn destroy(&mut self, group: &Group<'a>) -> OpResult<()> {
        let Class::Object(kind) = group.origin.class else { return self.free_group(group, None, |buffer| buffer) };
        for member in &group.members {
            let Buffer { id, address: handle, size, .. } = member.buffer;
            match self.streams.remove(&id) {
                Some(stream) => self.apply(&Op::DestroyStream { stream })?,
                None => self.raw(&Raw::Destroy { kind, handle, size })?,
            };
            self.ended(group.origin, member)?;
            if kind == Object::Context {
                self.end_context((group.origin.place.0, Some(handle)))?;
            }
        }
        Ok(())
    }

    /// Ends the names that lived in a context, which is gone.
    fn end_context(&mut self, place: Place) -> OpResult<()> {
        let ends = |class: Class| !class.survives_reset() && class != Class::Object(Object::Context);
        for group in self.names.take_all(true, |origin| origin.place == place && ends(origin.class)) {
            for member in &group.members {
                self.streams.remove(&member.buffer.id);
                self.ended(group.origin, member)?;
            }
        }
        Ok(())
    }

    fn reset(&mut self) -> Flow {
        self.apply(&Op::Reset)?;
        self.end_context(self.place)?;
        self.limits = [0; 2];
        // The baseline includes what the warm-up left in the old context.
        self.warm_up(|kind| !kind.survives_reset())
    }

    fn launch(&mut self, step: &Step, launch: &'a Launch) -> Flow {
        let (stream, module, time) =
            (self.handle(&launch.stream), self.handle(&launch.module), launch.time.unwrap_or_default());
        match (&launch.work, &launch.buffer) {
            (Work::Graph(graph), buffer) => {
                let Some(graph) = self.single(Some(graph)) else { return Ok(()) };
                self.admit(Footprint::of(Class::Buffer(Kind::Pooled), graph.size, 1))?;
                let address = address(self.raw(&Raw::Graph { graph: graph.address, stream })?)?;
                let Some(name) = buffer else { return Ok(()) };
                let buffer = Buffer { id: self.next_id(), address, size: graph.size, kind: Kind::Pooled };
                self.adopt(self.origin(step, name, Class::Buffer(Kind::Pooled)), buffer, &launch.stream)
            }
            (&Work::Kernel(kernel), Some(name)) => self.write(name, Some(Side::Device), |this, buffer, byte, _| {
                this.raw(&Raw::Kernel { kernel, module, stream, target: Some((buffer, byte)), time })
            }),
            (&Work::Kernel(name @ (Kernel::Matmul | Kernel::Fft)), None) => {
                Ok(self.apply(&Op::Call { name, stream }).map(drop)?)
            }
            (&Work::Kernel(kernel), None) => {
                if kernel == Kernel::Local {
                    self.admit_limit(Setting::Stack, LOCAL_ARRAY)?;
                }
                Ok(self.raw(&Raw::Kernel { kernel, module, stream, target: None, time }).map(drop)?)
            }
        }
    }
}
