//! What one file defines and imports.

use rhai::{AST, ASTFlags, ASTNode, Expr, FnAccess, Position, ScriptFuncDef, Stmt};

use super::syntax::{body, walk, walk_file};

pub struct File {
    pub ast: AST,
    pub functions: Vec<Function>,
    pub imports: Vec<Import>,
    /// Those at its top level, and whether each is exported.
    pub constants: Vec<(String, bool)>,
    /// The next layer under it.
    pub original: Option<String>,
}

pub struct Import {
    pub alias: String,
    /// `None` if it is computed.
    pub path: Option<String>,
    /// The name of the file that it leads to.
    pub file: Option<String>,
    pub is_top_level: bool,
    pub at: Position,
}

pub struct Function {
    pub name: String,
    pub parameters: Vec<String>,
    pub is_private: bool,
    /// It is written to be called as a method.
    pub uses_this: bool,
    /// Its value, if its whole body is `true` or `false`.
    pub constant: Option<bool>,
}

impl File {
    pub fn new(ast: AST) -> Self {
        let mut imports = Vec::new();
        walk_file(&ast, &mut |node| {
            if let ASTNode::Stmt(statement @ Stmt::Import(import, _)) = node {
                let (path, alias) = &**import;
                imports.push(Import {
                    alias: alias.name.to_string(),
                    path: if let Expr::StringConstant(path, _) = path {
                        Some(path.to_string())
                    } else {
                        None
                    },
                    file: None,
                    is_top_level: ast.statements().iter().any(|top| std::ptr::eq(top, *statement)),
                    at: path.position(),
                });
            }
        });
        let named = ast.iter_fn_def().filter(|definition| !definition.name.contains('$'));
        let functions = named.map(|definition| Function::new(definition)).collect();
        let constant = |statement: &Stmt| match statement {
            Stmt::Var(variable, flags, _) => {
                Some((variable.0.name.to_string(), flags.contains(ASTFlags::EXPORTED)))
            }
            _ => None,
        };
        let constants = ast.statements().iter().filter_map(constant).collect();
        Self { ast, functions, imports, constants, original: None }
    }

    /// Whether the file calls a function of its own by that name, or passes it as a value.
    pub fn calls(&self, name: &str) -> bool {
        let mut found = false;
        walk_file(&self.ast, &mut |node| {
            found |= match node {
                ASTNode::Stmt(Stmt::FnCall(call, _))
                | ASTNode::Expr(Expr::FnCall(call, _) | Expr::MethodCall(call, _)) => {
                    call.name == name && call.namespace.is_empty()
                }
                ASTNode::Expr(Expr::Variable(variable, ..)) => variable.1 == name,
                _ => false,
            }
        });
        found
    }
}

impl Function {
    fn new(definition: &ScriptFuncDef) -> Self {
        let mut uses_this = definition.this_type.is_some();
        walk(body(definition), &mut |node| uses_this |= matches!(node, ASTNode::Expr(Expr::ThisPtr(_))));
        let constant = match body(definition) {
            [Stmt::Expr(value) | Stmt::Return(Some(value), ..)] => match **value {
                Expr::BoolConstant(value, _) => Some(value),
                _ => None,
            },
            _ => None,
        };
        Self {
            name: definition.name.to_string(),
            parameters: definition.params.iter().map(ToString::to_string).collect(),
            is_private: definition.access == FnAccess::Private,
            uses_this,
            constant,
        }
    }

    pub fn is(&self, name: &str, arity: usize) -> bool {
        self.name == name && self.parameters.len() == arity
    }

    pub fn signature(&self) -> String {
        format!("{}({})", self.name, self.parameters.join(", "))
    }
}
