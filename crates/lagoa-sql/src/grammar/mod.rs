//! Spark's grammar of queries, expressions and types, read into sqlparser's syntax tree.
//!
//! sqlparser's own grammar gives Spark's operators other precedences, lacks many of its clauses,
//! and backtracks in exponential time on nested brackets. This one never backtracks. Spellings that
//! mean the same (`TABLE t`, `substring(s FROM 2)`) come out as one form, long chains of AND, OR
//! and UNION ALL as balanced trees, and anything deeper than the limits here is refused, so that no
//! later pass over the tree can run out of stack.

mod call;
mod expr;
mod from;
pub(crate) mod parameters;
mod pipe;
mod query;
pub(crate) mod statement;
mod types;

use sqlparser::ast::{Expr, Ident, ObjectName, Value};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

pub use self::pipe::is_pipe_input;

type Result<T> = std::result::Result<T, ParserError>;

/// The table function that stands for `(DESCRIBE …)` or `(SHOW …)` in a FROM clause. Its one
/// argument is the statement's text.
pub const STATEMENT_TABLE: &str = "__statement";

/// How deep a tree may grow, in steps of one operator.
const MAX_DEPTH: usize = 1200;
/// What a bracket, a call or a subquery counts for.
const NESTING: usize = 6;

pub(crate) fn parse_expr(parser: &mut Parser) -> Result<Expr> {
    Grammar::new(parser).expr()
}

struct Grammar<'p, 'd> {
    parser: &'p mut Parser<'d>,
    /// The text of the tokens, for the statements that store some of it.
    sql: &'p str,
    binder: parameters::Binder<'p>,
    /// How far below the root the node being read lies.
    depth: usize,
    /// The depth of the deepest node of the operand or chain being read.
    deepest: usize,
}

impl<'p, 'd> Grammar<'p, 'd> {
    fn new(parser: &'p mut Parser<'d>) -> Self {
        Self { parser, sql: "", binder: parameters::Binder::default(), depth: 0, deepest: 0 }
    }

    fn token(&self, ahead: usize) -> &TokenWithSpan {
        self.parser.token_at(self.parser.index() + ahead)
    }

    fn peek(&self, ahead: usize) -> &Token {
        &self.token(ahead).token
    }

    fn skip(&mut self, tokens: usize) {
        (0..tokens).for_each(|_| self.parser.advance_token());
    }

    fn word(&self, ahead: usize) -> Option<&str> {
        match self.peek(ahead) {
            Token::Word(word) if word.quote_style.is_none() => Some(&word.value),
            _ => None,
        }
    }

    /// Whether the keywords of `phrase`, which has a space between each two, start `ahead` tokens on.
    fn is_at(&self, ahead: usize, phrase: &str) -> bool {
        self.word(ahead).is_some()
            && (phrase.split(' ').zip(ahead..))
                .all(|(keyword, at)| self.word(at).is_some_and(|word| word.eq_ignore_ascii_case(keyword)))
    }

    fn is_any_at(&self, ahead: usize, phrases: &[&str]) -> bool {
        self.word(ahead).is_some() && phrases.iter().any(|phrase| self.is_at(ahead, phrase))
    }

    fn is(&self, phrase: &str) -> bool {
        self.is_at(0, phrase)
    }

    /// Whether `phrase` and an opening bracket come next.
    fn is_call(&self, phrase: &str) -> bool {
        self.is(phrase) && self.peek(phrase.split(' ').count()) == &Token::LParen
    }

    fn eat(&mut self, phrase: &str) -> bool {
        let found = self.is(phrase);
        if found {
            self.skip(phrase.split(' ').count());
        }
        found
    }

    /// The meaning of the first of `choices` that comes next.
    fn choose<T: Clone>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(phrase, _)| self.eat(phrase)).map(|(_, meaning)| meaning.clone())
    }

    fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { self.expected(phrase) }
    }

    fn eat_token(&mut self, token: &Token) -> bool {
        self.parser.consume_token(token)
    }

    fn expect_token(&mut self, token: &Token) -> Result<()> {
        if self.eat_token(token) { Ok(()) } else { self.expected(&token.to_string()) }
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        self.parser.expected_ref(what, self.token(0))
    }

    fn refuse<T>(&self, message: &str) -> Result<T> {
        Err(ParserError::ParserError(format!("{message}{}", self.token(0).span.start)))
    }

    /// `rule` after `phrase`, if that comes next.
    fn after<T>(&mut self, phrase: &str, rule: fn(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.eat(phrase).then(|| rule(self)).transpose()
    }

    fn list<T>(&mut self, rule: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![rule(self)?];
        while self.eat_token(&Token::Comma) {
            items.push(rule(self)?);
        }
        Ok(items)
    }

    fn bracketed<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect_token(&Token::LParen)?;
        let inside = rule(self)?;
        self.expect_token(&Token::RParen)?;
        Ok(inside)
    }

    fn bracketed_list<T>(&mut self, rule: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.bracketed(|grammar| grammar.list(rule))
    }

    /// Reads `rule` one level further from the root. Every cycle of rules passes through here.
    #[recursive::recursive]
    fn nested<T>(&mut self, rule: fn(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += NESTING;
        let around = std::mem::replace(&mut self.deepest, self.depth);
        self.deepen(0)?;
        let node = rule(self)?;
        self.depth -= NESTING;
        self.deepest = self.deepest.max(around);
        Ok(node)
    }

    /// Accounts for a new parent above all that the current rule has read.
    fn deepen(&mut self, steps: usize) -> Result<()> {
        self.deepest += steps;
        if self.deepest > MAX_DEPTH {
            return self.refuse("The statement is nested too deeply: split it with WITH or a view");
        }
        Ok(())
    }

    fn identifier(&mut self) -> Result<Ident> {
        let TokenWithSpan { token: Token::Word(word), span } = self.token(0) else {
            return self.expected("a name");
        };
        let name = word.to_ident(*span);
        self.skip(1);
        Ok(name)
    }

    fn dotted_name(&mut self) -> Result<Vec<Ident>> {
        let mut parts = vec![self.identifier()?];
        while self.peek(0) == &Token::Period && matches!(self.peek(1), Token::Word(_)) {
            self.skip(1);
            parts.push(self.identifier()?);
        }
        Ok(parts)
    }

    /// A string literal. Those that follow each other are one.
    fn string(&mut self) -> Result<String> {
        if self.at_parameter().is_some() {
            return self.string_parameter();
        }
        let mut whole: Option<String> = None;
        while let Token::SingleQuotedString(text) = self.peek(0) {
            whole.get_or_insert_default().push_str(text);
            self.skip(1);
        }
        whole.map_or_else(|| self.expected("a string in quotes"), Ok)
    }

    fn unsigned(&mut self) -> Result<u64> {
        let Token::Number(text, _) = self.peek(0) else { return self.unsigned_parameter() };
        let Ok(number) = text.parse() else { return self.expected("a whole number") };
        self.skip(1);
        Ok(number)
    }
}

fn string_literal(text: String) -> Expr {
    Expr::value(Value::SingleQuotedString(text))
}

fn number_literal(text: String) -> Expr {
    Expr::value(Value::Number(text, false))
}

fn simple_name(name: &str) -> ObjectName {
    ObjectName::from(vec![Ident::new(name)])
}

/// Joins `first` and `rest` in order into a tree of logarithmic depth, split where Spark splits it.
fn balanced<T>(first: T, mut rest: Vec<T>, join: &dyn Fn(T, T) -> T) -> T {
    let mut right = rest.split_off(rest.len() / 2).into_iter();
    match right.next() {
        Some(middle) => join(balanced(first, rest, join), balanced(middle, right.collect(), join)),
        None => first,
    }
}
