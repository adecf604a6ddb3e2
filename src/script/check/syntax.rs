//! Walks Rhai's syntax tree, and recognises the shapes that it gives to closures and chains.

use std::collections::HashSet;

use rhai::{AST, ASTNode, Expr, ScriptFuncDef, ScriptFuncPayload, Stmt};

pub fn body(function: &ScriptFuncDef) -> &[Stmt] {
    match &function.body {
        ScriptFuncPayload::Statements(block) => block.statements(),
        #[allow(unreachable_patterns)]
        _ => &[],
    }
}

/// Visits the top level, the functions and the closures.
pub fn walk_file(ast: &AST, visit: &mut dyn FnMut(&ASTNode)) {
    walk(ast.statements(), visit);
    ast.iter_fn_def().for_each(|function| walk(body(function), visit));
}

pub fn walk(statements: &[Stmt], visit: &mut dyn FnMut(&ASTNode)) {
    for statement in statements {
        statement.walk(&mut Vec::new(), &mut |path: &[ASTNode]| {
            path.last().into_iter().for_each(&mut *visit);
            // Rhai's own walk leaves out the value of a `break`.
            if let Some(ASTNode::Stmt(Stmt::BreakLoop(Some(value), ..))) = path.last() {
                walk(&[Stmt::Expr(value.clone())], visit);
            }
            true
        });
    }
}

/// The parts of `a.b[c].d()`, in order.
pub fn links(chain: &Expr) -> Vec<&Expr> {
    match chain {
        Expr::Dot(pair, ..) | Expr::Index(pair, ..) => [links(&pair.lhs), links(&pair.rhs)].concat(),
        link => vec![link],
    }
}

/// The variables that a closure captures. `None` if `value` is not written as a closure.
pub fn captures(value: &Expr) -> Option<Vec<&str>> {
    match value {
        Expr::DynamicConstant(constant, _) if constant.is_fnptr() => Some(Vec::new()),
        Expr::FnCall(call, _) if call.name == "Fn" => Some(Vec::new()),
        Expr::Stmt(block) => match block.statements().first()? {
            Stmt::Share(variables) => Some(variables.iter().map(|(name, _)| name.name.as_str()).collect()),
            _ => None,
        },
        _ => None,
    }
}

/// The map keys that may hold a closure, and so may be called like methods.
#[derive(Default)]
pub struct Callbacks {
    keys: HashSet<String>,
    /// A closure is stored under a computed key, so any name may be one.
    any: bool,
}

impl Callbacks {
    pub fn may_hold(&self, key: &str) -> bool {
        self.any || self.keys.contains(key)
    }

    pub fn learn(&mut self, ast: &AST, is_users: bool) {
        let mut store = |key: Option<&str>, value: &Expr| match key {
            Some(key) if !is_plain_data(value) => self.keys.extend([key.to_owned()]),
            Some(_) => {}
            None => self.any |= is_users && captures(value).is_some(),
        };
        walk_file(ast, &mut |node| match node {
            ASTNode::Expr(Expr::Map(map, _)) => {
                map.0.iter().for_each(|(key, value)| store(Some(key.name.as_str()), value));
            }
            ASTNode::Expr(Expr::MethodCall(call, _)) if call.name == "set" && call.args.len() == 2 => {
                store(literal_key(&call.args[0]), &call.args[1]);
            }
            ASTNode::Stmt(Stmt::Assignment(assignment)) => {
                if let [_, .., key] = links(&assignment.1.lhs)[..] {
                    store(literal_key(key), &assignment.1.rhs);
                }
            }
            _ => {}
        });
    }
}

pub fn literal_key(key: &Expr) -> Option<&str> {
    match key {
        Expr::Property(property, _) => Some(property.2.as_str()),
        Expr::StringConstant(text, _) => Some(text.as_str()),
        _ => None,
    }
}

fn is_plain_data(value: &Expr) -> bool {
    matches!(value, Expr::Map(..) | Expr::Array(..) | Expr::InterpolatedString(..))
        || (value.is_constant() && captures(value).is_none())
}
