//! Finds a variable that a closure fails to capture: Rhai takes its name for that of an earlier function.

use rhai::{AST, ASTNode, Expr, Position, ScriptFuncDef, Stmt};

use super::syntax::{body, walk};
use crate::error::Error;

pub fn hidden(ast: &AST) -> Vec<(Position, Error)> {
    let mut found = Vec::new();
    visit(ast, ast.statements(), Vec::new(), &[], &mut found);
    for function in ast.iter_fn_def().filter(|function| !function.name.contains('$')) {
        visit(ast, body(function), parameters(function), &[], &mut found);
    }
    found
}

/// Those of a closure include what it captures.
fn parameters(function: &ScriptFuncDef) -> Vec<String> {
    function.params.iter().map(ToString::to_string).collect()
}

fn visit(
    ast: &AST,
    statements: &[Stmt],
    mut own: Vec<String>,
    outer: &[String],
    found: &mut Vec<(Position, Error)>,
) {
    let function = |name: &str| ast.iter_fn_def().find(|function| function.name == name);
    walk(statements, &mut |node| match node {
        ASTNode::Stmt(Stmt::Var(variable, ..)) => own.push(variable.0.name.to_string()),
        ASTNode::Stmt(Stmt::For(parts, _)) => {
            own.extend([&parts.0].into_iter().chain(&parts.1).map(|variable| variable.name.to_string()));
        }
        ASTNode::Expr(Expr::Variable(variable, _, at)) => {
            let name = variable.1.to_string();
            if variable.2.is_empty()
                && outer.contains(&name)
                && !own.contains(&name)
                && function(&name).is_some()
            {
                let error =
                    Error::input(format!("in a closure, `{name}` means the function and not the variable"));
                found.push((*at, error.hint("rename one of them")));
            }
        }
        ASTNode::Expr(Expr::DynamicConstant(constant, _)) => {
            let closure = constant.read_lock::<rhai::FnPtr>().filter(|pointer| pointer.is_anonymous());
            if let Some(closure) = closure.and_then(|pointer| function(pointer.fn_name())) {
                visit(ast, body(closure), parameters(closure), &[outer, &own].concat(), found);
            }
        }
        _ => {}
    });
}
