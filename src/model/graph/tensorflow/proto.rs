//! The parts of TensorFlow's `GraphDef` that a frozen policy uses.

use std::collections::HashMap;

use bytes::Bytes;
use prost::Message;

pub(super) const FLOAT: i32 = 1;
pub(super) const INT32: i32 = 3;
pub(super) const INT64: i32 = 9;

#[derive(Clone, PartialEq, Message)]
pub(super) struct GraphDef {
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<Node>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Node {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub op: String,
    #[prost(string, repeated, tag = "3")]
    pub input: Vec<String>,
    #[prost(map = "string, message", tag = "5")]
    pub attr: HashMap<String, Attribute>,
}

impl Node {
    /// An absent attribute reads as zero, false or empty.
    pub(super) fn attribute(&self, name: &str) -> Attribute {
        self.attr.get(name).cloned().unwrap_or_default()
    }

    pub(super) fn ints(&self, name: &str) -> Vec<i64> {
        self.attribute(name).list.unwrap_or_default().ints
    }

    /// The values that it reads. Ordering-only edges, which start with `^`, carry none.
    pub(super) fn operands(&self) -> impl Iterator<Item = &str> {
        self.input.iter().filter(|name| !name.starts_with('^')).map(|name| name.strip_suffix(":0").unwrap_or(name))
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Attribute {
    #[prost(message, optional, tag = "1")]
    pub list: Option<List>,
    #[prost(bytes = "vec", tag = "2")]
    pub text: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub int: i64,
    #[prost(bool, tag = "5")]
    pub flag: bool,
    #[prost(int32, tag = "6")]
    pub data_type: i32,
    #[prost(message, optional, tag = "7")]
    pub shape: Option<Shape>,
    #[prost(message, optional, tag = "8")]
    pub tensor: Option<Tensor>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct List {
    #[prost(int64, repeated, tag = "3")]
    pub ints: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Shape {
    #[prost(message, repeated, tag = "2")]
    pub dim: Vec<Dimension>,
}

impl Shape {
    pub(super) fn sizes(&self) -> Vec<i64> {
        self.dim.iter().map(|dim| dim.size).collect()
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Dimension {
    #[prost(int64, tag = "1")]
    pub size: i64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Tensor {
    #[prost(int32, tag = "1")]
    pub data_type: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<Shape>,
    #[prost(bytes = "bytes", tag = "4")]
    pub content: Bytes,
    #[prost(float, repeated, tag = "5")]
    pub floats: Vec<f32>,
    #[prost(int32, repeated, tag = "7")]
    pub int32s: Vec<i32>,
    #[prost(int64, repeated, tag = "10")]
    pub int64s: Vec<i64>,
}
