//! The tree that a YAML file becomes.
//!
//! Text is borrowed from the file where it can be, and an alias shares the list or mapping that it names.

use crate::model::Pos;
use std::borrow::Cow;
use std::rc::Rc;

#[derive(Clone)]
pub struct Node<'a> {
    pub at: Pos,
    pub value: Value<'a>,
    /// Whether it is text whatever it looks like.
    pub is_quoted: bool,
}

#[derive(Clone)]
pub enum Value<'a> {
    Null,
    Text(Cow<'a, str>),
    List(Rc<[Node<'a>]>),
    Map(Rc<[(Key<'a>, Node<'a>)]>),
}

#[derive(Clone)]
pub struct Key<'a> {
    pub at: Pos,
    /// Trimmed and in lower case.
    pub text: Cow<'a, str>,
}
