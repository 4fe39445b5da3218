//! An exported Python program: the steps, then the same adapter that the worker uses.

use super::program::{Program, bounds, size};
use crate::allocator::{Framework, modules};
use crate::case::*;
use crate::model::*;

/// A string literal in plain ASCII.
fn literal(text: impl std::fmt::Display) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.into(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.to_string().chars().map(escape).collect::<String>())
}

fn name(name: &Name) -> String {
    literal(&name.text)
}

fn optional(value: Option<impl std::fmt::Display>) -> String {
    value.map_or_else(|| "None".into(), literal)
}

fn stream(name: &Option<Name>) -> String {
    optional(name.as_ref().map(|name| &name.text))
}

pub fn write(mut program: Program, library: Framework) -> String {
    let (case, mut functions) = (program.case, String::new());
    function(&mut program, "setup", &case.setup, &mut functions);
    function(&mut program, "steps", &case.steps, &mut functions);
    let mut out = String::from(
        "\"\"\"Written by `memback export`. It prints the bytes held after each step, and exits 1 if an expectation is\n\
         missed or memory is not back at the end. The steps come first; the rest carries them out.\n\"\"\"\n\n\
         from __future__ import annotations\n\nimport os\n\n",
    );
    out.extend(
        program
            .profile
            .environment(&case.env)
            .iter()
            .map(|(name, value)| format!("os.environ[{}] = {}\n", literal(name), literal(value))),
    );
    out += &functions;
    for source in modules(library).iter().map(|(_, source)| source.as_str()).chain([include_str!("replay.py")]) {
        // One file needs no imports between its parts.
        let kept =
            source.lines().filter(|line| !line.starts_with("from memback_") && !line.starts_with("from __future__"));
        out += &format!("\n\n{}\n", kept.collect::<Vec<_>>().join("\n").replace("\n\n\nimport", "\n\nimport"));
    }
    out += "\n\nif __name__ == \"__main__\":\n    if len(sys.argv) == 1:\n";
    out.extend(program.heading().iter().map(|line| format!("        print({})\n", literal(line))));
    let kinds: Vec<String> = case.needs.kinds.iter().map(literal).collect();
    let (rounds, limits) = program.ends();
    let ends = limits.iter().map(|(meter, amount)| {
        format!("\"{meter}\": {}", amount.map_or_else(|| "None".into(), |amount| format!("({})", bounds(amount))))
    });
    out += &format!(
        "    replay = Replay(Library({}, False), [{}], {})\n",
        literal(program.profile.name),
        kinds.join(", "),
        case.needs.gpus
    );
    out + &format!(
        "    share = replay.share\n    replay.run(globals(), {rounds}, {{{}}})\n",
        ends.collect::<Vec<_>>().join(", ")
    )
}

fn function(program: &mut Program, title: &str, steps: &[Step], functions: &mut String) {
    let outer = program.set_aside();
    suite(program, steps, functions);
    let body = program.take_back(outer);
    *functions += &format!("\n\ndef {title}(case: Replay) -> None:\n{body}");
}

fn suite(program: &mut Program, steps: &[Step], functions: &mut String) {
    let empty = program.body.len();
    for step in steps {
        let mut label = step.action.label();
        let mut nested = |program: &mut Program, head: String, steps: &[Step]| {
            program.line(head);
            program.depth += 1;
            suite(program, steps, functions);
            program.depth -= 1;
        };
        match &step.action {
            Action::Block(block, inner) => {
                label = format!("after {}", step.action.word());
                match block {
                    Block::Repeat(times) => nested(program, format!("for _ in case.repeat({times}):"), inner),
                    Block::Threads(count) => nested(program, format!("for _ in case.threads({count}):"), inner),
                    Block::Gpu(gpu) => nested(program, format!("with case.on_gpu({gpu}):"), inner),
                    Block::Process(ending) => {
                        let title = format!("process_{}", step.id);
                        function(program, &title, inner, functions);
                        program.line(format!(
                            "case.process(\"{title}\", kill={}, line={})",
                            if *ending == Ending::Kill { "True" } else { "False" },
                            step.at.line
                        ));
                    }
                    // No framework has this, so `export` has refused the case.
                    Block::Context(_) => {}
                }
            }
            Action::Expect(expect) if !expect.applies_to(program.profile.name) => continue,
            Action::Fails { step, with } => {
                program.line(format!("with case.fails({}): {}", with.map_or(0, ErrorName::code), call(&step.action)))
            }
            action => program.line(call(action)),
        }
        program.line(format!("case.reading({}, {})", step.at.line, literal(label)));
    }
    if program.body.len() == empty {
        program.line("pass");
    }
}

fn call(action: &Action) -> String {
    match action {
        Action::Alloc(alloc) => {
            format!(
                "case.alloc({}, {}, \"{}\", count={}, stream={})",
                name(&alloc.name),
                size(alloc.size),
                alloc.kind,
                alloc.count,
                stream(&alloc.stream)
            )
        }
        Action::Free(free) | Action::Destroy(free) => {
            format!("case.free({}, every={}, order=\"{}\")", name(&free.name), free.every, free.order)
        }
        Action::Create(create) => format!("case.create_streams({}, {})", name(&create.name), create.count),
        Action::Forget(lost) => format!("del case.names[{}]", name(lost)),
        Action::Touch(buffer, from) => format!("case.touch({}, {})", name(buffer), optional(*from)),
        Action::Verify(buffer) => format!("case.verify({})", name(buffer)),
        Action::Copy { from, to } => format!("case.copy({}, {})", name(from), name(to)),
        Action::Prefetch(buffer, to) => {
            format!("[case.do(\"prefetch\", buffer=buffer, to=\"{to}\") for buffer in case.names[{}]]", name(buffer))
        }
        Action::Sync(on) => format!("case.do(\"sync\", stream=case.stream({}))", stream(on)),
        Action::Trim(cache) => format!("case.do(\"trim\", cache={})", optional(*cache)),
        Action::Reset => "case.reset()".into(),
        Action::Mark(mark) => format!("case.marks[{}] = case.read()", name(mark)),
        Action::Launch(launch) => match launch.work {
            Work::Kernel(kernel) => {
                format!("case.do(\"call\", name=\"{kernel}\", stream=case.stream({}))", stream(&launch.stream))
            }
            Work::Graph(_) => "pass".into(),
        },
        Action::Expect(expect) => {
            let amounts: Vec<String> =
                expect.amounts.iter().map(|(meter, amount)| format!("\"{meter}\": ({})", bounds(*amount))).collect();
            format!(
                "case.expect({{{}}}, since={}, within={})",
                amounts.join(", "),
                stream(&expect.since),
                expect.within.unwrap_or_default().as_secs_f64()
            )
        }
        // Only the driver has the rest, so `export` has refused the case.
        Action::Advise(..)
        | Action::Attach { .. }
        | Action::TrimPool { .. }
        | Action::Set { .. }
        | Action::Record { .. }
        | Action::Wait { .. } => "pass".into(),
        // `export` has refused a case with code.
        Action::Call(_) => "pass".into(),
        // `suite` writes these, since they have steps inside.
        Action::Fails { .. } | Action::Block(..) => "pass".into(),
    }
}
