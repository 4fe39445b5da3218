//! The structure of an exported C program. The calls for each step are in `c_calls`.

use super::program::{Program, bounds};
use crate::allocator::Engine;
use crate::case::*;
use crate::model::*;
use crate::platform::{HEAP_PTX, STOCK_PTX};

/// A string literal. Everything but plain ASCII is escaped, and so is `?`, which could start a trigraph.
pub fn literal(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'\n' => "\\n".into(),
        b'"' | b'\\' | b'?' => format!("\\{}", byte as char),
        b' '..=b'~' => (byte as char).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

pub struct Writer<'a> {
    pub program: Program<'a>,
    pub runtime: bool,
    functions: String,
    children: Vec<u32>,
}

pub fn write(program: Program) -> String {
    let (case, runtime) = (program.case, program.profile.engine == Engine::Runtime);
    let mut writer = Writer { program, runtime, functions: String::new(), children: Vec::new() };
    let warm_up = writer.aside(|writer| case.needs.kinds.iter().for_each(|kind| writer.warm_up(*kind)));
    let setup = writer.aside(|writer| writer.steps(&case.setup));
    let steps = writer.aside(|writer| writer.steps(&case.steps));
    let Writer { program, functions, children, .. } = writer;

    let mut out = format!(
        "/* Written by `memback export`. It prints the bytes held after each step, and exits 1 if an expectation is\n \
         * missed or memory is not back at the end. The steps are at the bottom.\n *\n \
         *     nvcc -o case case.cu -lcuda && ./case\n */\n{}#define GPUS {}\n{}",
        if runtime { "#include <cuda_runtime_api.h>\n" } else { "" },
        case.needs.gpus,
        include_str!("prelude.c"),
    );
    let launches = case.walk().any(|step| {
        matches!(&step.action, Action::Launch(_))
            || matches!(&step.action, Action::Create(create) if create.kind == Object::Module)
    });
    if launches || case.needs.kinds.contains(&Kind::Managed) {
        for (name, ptx) in [("STOCK", STOCK_PTX), ("HEAP", HEAP_PTX)] {
            let lines: String = ptx
                .lines()
                .filter(|line| !line.starts_with("//"))
                .map(|line| format!("\n    {}", literal(&format!("{line}\n"))))
                .collect();
            out += &format!("\nstatic const char {name}[] ={lines};\n");
        }
        out += include_str!("kernels.c");
    }
    if case.needs.has(Feature::Process) {
        out += include_str!("children.c");
    }
    out += "\n/* ---- the case ---- */\n\n";
    out.extend(program.identifiers("n").iter().map(|name| format!("static Group {name};\n")));
    out.extend(program.identifiers("m").iter().map(|name| format!("static Reading {name};\n")));
    out += &format!("\nstatic void warm_up(int after_reset) {{\n    (void)after_reset;\n{warm_up}}}\n{functions}");
    out += &format!("\nstatic void setup(void) {{\n{setup}}}\n\nstatic void steps(void) {{\n{steps}}}\n");

    out += "\nint main(int argc, char **argv) {\n    (void)argc, (void)argv;\n";
    out.extend(case.env.iter().map(|(name, value)| format!("    setenv({}, {}, 1);\n", literal(name), literal(value))));
    out += "    start();\n    for (int gpu = GPUS - 1; gpu >= 0; gpu--) {\n        use_gpu(gpu);\n";
    out += if runtime { "        CHECK(cudaSetDevice(gpu));\n" } else { "" };
    out += "        warm_up(0);\n    }\n";
    out.extend(
        children
            .iter()
            .map(|id| format!("    if (argc > 1 && atoi(argv[1]) == {id}) return be_child(process_{id}, argv + 2);\n")),
    );
    out.extend(program.heading().iter().map(|line| format!("    puts({});\n", literal(line))));
    let (rounds, limits) = program.ends();
    out += "    puts(\"line\\tdevice\\thost\\tstep\");\n    quiet++;\n    setup();\n    quiet--;\n    keep_names();\n    rebase();\n    Reading first = zero;\n";
    out += &format!("    REPEAT({rounds}) {{\n        steps();\n        end_round(pass == 0 ? &first : NULL);\n");
    for (meter, amount) in limits {
        let bounds = amount.map_or_else(|| format!("0, first.{meter}"), bounds);
        out += &format!("        expect(\"{meter}\", now.{meter}, {bounds});\n");
    }
    out + "    }\n    return missed;\n}\n"
}

impl Writer<'_> {
    pub fn line(&mut self, text: impl AsRef<str>) {
        self.program.line(text);
    }

    pub fn aside(&mut self, write: impl FnOnce(&mut Self)) -> String {
        let outer = self.program.set_aside();
        write(self);
        self.program.take_back(outer)
    }

    pub fn nested(&mut self, head: &str, write: impl FnOnce(&mut Self)) {
        self.line(format!("{head} {{").trim_start());
        self.program.depth += 1;
        write(self);
        self.program.depth -= 1;
        self.line("}");
    }

    fn reading(&mut self, step: &Step, label: &str) {
        self.line(format!("reading({}, {});", step.at.line, literal(label)));
    }

    fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            match &step.action {
                Action::Block(block, inner) => {
                    self.block(step, block, inner);
                    self.reading(step, &format!("after {}", step.action.word()));
                }
                Action::Expect(expect) if expect.applies_to(self.program.profile.name) => self.expect(step, expect),
                Action::Expect(_) => {}
                Action::Fails { step: inner, with } => {
                    let call = self.failing(&inner.action);
                    self.line(format!("FAILS(({call}), {});", with.map_or(0, ErrorName::code)));
                    self.reading(step, &step.action.label());
                }
                action => {
                    self.calls(action);
                    self.reading(step, &action.label());
                    if let Action::Mark(name) = action {
                        let mark = self.program.identifier("m", name);
                        self.line(format!("{mark} = now;"));
                    }
                }
            }
        }
    }

    fn expect(&mut self, step: &Step, expect: &Expect) {
        let since = expect.since.as_ref().map_or_else(|| "zero".into(), |mark| self.program.identifier("m", mark));
        let metered = expect.amounts.iter().filter(|(meter, _)| meter.spec().asserted);
        let checks: Vec<_> = metered
            .map(|(meter, amount)| (meter, format!("now.{meter} - {since}.{meter}, {}", bounds(*amount))))
            .collect();
        if let Some(within) = expect.within.filter(|_| !checks.is_empty()) {
            let holds: Vec<String> = checks.iter().map(|(_, check)| format!("between({check})")).collect();
            self.line(format!("SETTLE({}, {});", within.as_millis(), holds.join(" && ")));
        }
        self.reading(step, &step.action.label());
        checks.iter().for_each(|(meter, check)| self.line(format!("expect(\"{meter}\", {check});")));
    }

    fn function(&mut self, name: &str, steps: &[Step]) {
        let body = self.aside(|writer| writer.steps(steps));
        self.functions += &format!("\nstatic void {name}(void) {{\n{body}}}\n");
    }

    fn block(&mut self, step: &Step, block: &Block, steps: &[Step]) {
        match block {
            Block::Repeat(times) => self.nested(&format!("REPEAT({times})"), |writer| writer.steps(steps)),
            Block::Threads(count) => {
                self.function(&format!("thread_{}", step.id), steps);
                self.line(format!("REPEAT({count}) on_a_thread(thread_{});", step.id));
            }
            Block::Process(ending) => {
                self.function(&format!("process_{}", step.id), steps);
                self.children.push(step.id);
                for inner in walk(steps) {
                    if let Action::Create(create) = &inner.action
                        && let Some(of) = create.of.as_ref().filter(|_| create.kind == Object::View)
                    {
                        let shared = self.program.identifier("n", of);
                        self.line(format!("share_with_child(\"{shared}\", &{shared});"));
                    }
                }
                self.line(format!("start_child(\"{}\");", step.id));
                self.reading(step, "seen from the parent");
                self.line(format!("end_child({});", u8::from(*ending == Ending::Kill)));
            }
            Block::Gpu(gpu) if self.runtime => {
                self.elsewhere(format!("use_gpu({gpu}); CHECK(cudaSetDevice({gpu}));"), steps)
            }
            Block::Gpu(gpu) => self.elsewhere(format!("use_gpu({gpu});"), steps),
            Block::Context(name) => {
                let context = self.handle(name);
                self.elsewhere(format!("use_context((CUcontext){context});"), steps);
            }
        }
    }

    /// Writes steps that run on the GPU or in the context that the statement `enter` makes current.
    fn elsewhere(&mut self, enter: String, steps: &[Step]) {
        self.nested("", |writer| {
            writer.line("CUcontext outer = context;");
            writer.line(enter);
            writer.steps(steps);
            writer.line("use_context(outer);");
        });
    }
}
