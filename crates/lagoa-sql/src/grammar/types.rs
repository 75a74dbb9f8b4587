//! Types. Each has one form in the tree whatever its spelling: LONG is `BigInt`, REAL is `Float`.

use sqlparser::ast::{
    ArrayElemTypeDef, CharacterLength, DataType, ExactNumberInfo, Expr, Ident, IntervalFields, SqlOption,
    StructBracketKind, StructField, TimezoneInfo, Value,
};
use sqlparser::tokenizer::Token;

use super::{Grammar, Result, simple_name, string_literal};

const INTERVAL_FIELDS: &[(&str, IntervalFields)] = &[
    ("YEAR TO MONTH", IntervalFields::YearToMonth),
    ("DAY TO HOUR", IntervalFields::DayToHour),
    ("DAY TO MINUTE", IntervalFields::DayToMinute),
    ("DAY TO SECOND", IntervalFields::DayToSecond),
    ("HOUR TO MINUTE", IntervalFields::HourToMinute),
    ("HOUR TO SECOND", IntervalFields::HourToSecond),
    ("MINUTE TO SECOND", IntervalFields::MinuteToSecond),
    ("YEAR", IntervalFields::Year),
    ("MONTH", IntervalFields::Month),
    ("DAY", IntervalFields::Day),
    ("HOUR", IntervalFields::Hour),
    ("MINUTE", IntervalFields::Minute),
    ("SECOND", IntervalFields::Second),
];

impl Grammar<'_, '_> {
    /// NOT NULL and COMMENT on a struct's field become its options `not_null` and `comment`.
    pub(super) fn data_type(&mut self) -> Result<DataType> {
        self.nested(Self::named_type)
    }

    fn named_type(&mut self) -> Result<DataType> {
        let Token::Word(word) = self.peek(0) else { return self.expected("a type") };
        let name = word.value.to_ascii_uppercase();
        self.skip(1);
        Ok(match name.as_str() {
            "BOOLEAN" => DataType::Boolean,
            "TINYINT" | "BYTE" => DataType::TinyInt(None),
            "SMALLINT" | "SHORT" => DataType::SmallInt(None),
            "INT" | "INTEGER" => DataType::Int(None),
            "BIGINT" | "LONG" => DataType::BigInt(None),
            "FLOAT" | "REAL" => DataType::Float(ExactNumberInfo::None),
            "DOUBLE" => {
                self.eat("PRECISION");
                DataType::Double(ExactNumberInfo::None)
            }
            "DECIMAL" | "DEC" | "NUMERIC" => DataType::Decimal(self.precision_and_scale()?),
            "STRING" => self.collated(DataType::String(None))?,
            "VARCHAR" => self.characters(DataType::Varchar)?,
            "CHAR" | "CHARACTER" => self.characters(DataType::Char)?,
            "BINARY" => DataType::Binary(None),
            "UUID" => DataType::Uuid,
            "DATE" => DataType::Date,
            "TIME" => {
                let precision = self.size()?;
                self.eat("WITHOUT TIME ZONE");
                DataType::Time(precision, TimezoneInfo::None)
            }
            "TIMESTAMP_NTZ" => DataType::TimestampNtz(None),
            "TIMESTAMP" if self.eat("WITHOUT TIME ZONE") => DataType::TimestampNtz(None),
            "TIMESTAMP" | "TIMESTAMP_LTZ" => {
                self.eat("WITH LOCAL TIME ZONE");
                DataType::Timestamp(None, TimezoneInfo::None)
            }
            "INTERVAL" => DataType::Interval { fields: self.choose(INTERVAL_FIELDS), precision: None },
            "ARRAY" => DataType::Array(ArrayElemTypeDef::AngleBracket(self.in_angles(Self::inner_type)?)),
            "MAP" => self.in_angles(|grammar| {
                let key = grammar.inner_type()?;
                grammar.expect_token(&Token::Comma)?;
                Ok(DataType::Map(key, grammar.inner_type()?))
            })?,
            "STRUCT" if self.eat_token(&Token::Neq) => {
                DataType::Struct(vec![], StructBracketKind::AngleBrackets)
            }
            "STRUCT" => {
                let fields = self.in_angles(|grammar| grammar.list(Self::struct_field))?;
                DataType::Struct(fields, StructBracketKind::AngleBrackets)
            }
            // VARIANT, VOID, and names that whoever resolves the type refuses.
            _ => DataType::Custom(simple_name(&name), self.size()?.iter().map(u64::to_string).collect()),
        })
    }

    fn inner_type(&mut self) -> Result<Box<DataType>> {
        self.data_type().map(Box::new)
    }

    fn in_angles<T>(&mut self, rule: fn(&mut Self) -> Result<T>) -> Result<T> {
        self.expect_token(&Token::Lt)?;
        let inside = rule(self)?;
        self.expect_token(&Token::Gt)?;
        Ok(inside)
    }

    fn size(&mut self) -> Result<Option<u64>> {
        (self.peek(0) == &Token::LParen).then(|| self.bracketed(Self::unsigned)).transpose()
    }

    fn precision_and_scale(&mut self) -> Result<ExactNumberInfo> {
        if self.peek(0) != &Token::LParen {
            return Ok(ExactNumberInfo::None);
        }
        match *self.bracketed_list(Self::unsigned)?.as_slice() {
            [precision] => Ok(ExactNumberInfo::Precision(precision)),
            [precision, scale] => {
                Ok(ExactNumberInfo::PrecisionAndScale(precision, i64::try_from(scale).unwrap_or(i64::MAX)))
            }
            _ => self.refuse("DECIMAL takes a precision and a scale, as in DECIMAL(10, 2)"),
        }
    }

    fn characters(&mut self, kind: fn(Option<CharacterLength>) -> DataType) -> Result<DataType> {
        let Some(length) = self.size()? else {
            return self.expected("a length in brackets, or the type STRING");
        };
        self.collated(kind(Some(CharacterLength::IntegerLength { length, unit: None })))
    }

    fn collated(&mut self, text: DataType) -> Result<DataType> {
        if self.eat("COLLATE") && !self.eat("UTF8_BINARY") {
            return self.refuse("Collations other than UTF8_BINARY are not supported");
        }
        Ok(text)
    }

    fn struct_field(&mut self) -> Result<StructField> {
        let field_name = Some(self.identifier()?);
        self.eat_token(&Token::Colon);
        let field_type = self.data_type()?;
        let option = |key: &str, value| SqlOption::KeyValue { key: Ident::new(key), value };
        let mut options = Vec::new();
        if self.eat("NOT NULL") {
            options.push(option("not_null", Expr::value(Value::Boolean(true))));
        }
        options
            .extend(self.after("COMMENT", Self::string)?.map(|text| option("comment", string_literal(text))));
        Ok(StructField { field_name, field_type, options: (!options.is_empty()).then_some(options) })
    }
}
