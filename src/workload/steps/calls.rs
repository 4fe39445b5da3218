//! The step `call`, which runs a function of the case's code.

use super::interpreter::Interpreter;
use crate::case::{Argument, Call, Step};
use crate::judge::{Problem, Stop};
use crate::measure::{Flow, Halt};
use crate::model::{Buffer, Class, CodeOp, Kept, Kind, Op, OpError, Passed};
use serde_json::{Value, json};

impl<'a> Interpreter<'a, '_> {
    pub(super) fn call_code(&mut self, step: &Step, call: &'a Call, failing: bool) -> Flow {
        let id = self.next_id();
        let passed = |(keyword, argument): &(Option<String>, Argument)| Passed {
            keyword: keyword.clone(),
            value: self.value_of(argument),
        };
        let request = CodeOp::Call {
            function: call.function.text.clone(),
            arguments: call.arguments.iter().map(passed).collect(),
            keep: call.name.as_ref().map(|name| Kept { id, name: name.text.clone() }),
        };
        match self.apply(&Op::Code(request)) {
            Err(OpError::Call { code, message }) if !failing => {
                return Err(Halt::Stop(Stop::Failed(Problem { code: Some(code), ..Problem::new(step.at, message) })));
            }
            called => called?,
        };
        let Some(name) = &call.name else { return Ok(()) };
        let result = Buffer { id, address: 0, size: 0, kind: Kind::Device };
        self.adopt(self.origin(step, name, Class::Result), result, &None)
    }

    fn value_of(&self, argument: &Argument) -> Value {
        match argument {
            Argument::Constant(value) => value.clone(),
            Argument::Word(word) => match self.single(Some(word)) {
                Some(result) => json!({"result": result.id}),
                None => word.text.clone().into(),
            },
            Argument::List(items) => items.iter().map(|item| self.value_of(item)).collect(),
        }
    }
}
