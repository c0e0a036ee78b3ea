package tracefmt

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// parser compiles one argument of a print format.
type parser struct {
	*Format
	tokens   []string
	depth    int
	broken   bool // it is not the C that we know
	doubtful bool // some part of it cannot be known
}

// parseArgument also reports whether the value is known for every sample.
func (f *Format) parseArgument(tokens []string) (n node, certain bool) {
	p := parser{Format: f, tokens: tokens}
	n = p.expression()
	if p.broken || len(p.tokens) > 0 {
		return node{}, false
	}
	return n, n.known() && !p.doubtful
}

func (p *parser) peek(i int) string {
	if i < len(p.tokens) {
		return p.tokens[i]
	}
	return ""
}

func (p *parser) next() string {
	if len(p.tokens) == 0 {
		p.giveUp()
		return " "
	}
	token := p.tokens[0]
	p.tokens = p.tokens[1:]
	return token
}

func (p *parser) accept(tokens ...string) bool {
	if len(tokens) > len(p.tokens) || !slices.Equal(p.tokens[:len(tokens)], tokens) {
		return false
	}
	p.tokens = p.tokens[len(tokens):]
	return true
}

func (p *parser) expect(token string) {
	if !p.accept(token) {
		p.giveUp()
	}
}

func (p *parser) giveUp() node {
	p.broken = true
	p.tokens = nil
	return node{}
}

// skip passes the rest of a bracket that has been opened.
func (p *parser) skip() node {
	for depth := 1; depth > 0 && !p.broken; {
		depth += nesting(p.next())
	}
	return node{}
}

// nested runs parse one level deeper.
func (p *parser) nested(parse func() node) node {
	if p.depth++; p.depth > maxDepth {
		return p.giveUp()
	}
	n := parse()
	p.depth--
	p.doubtful = p.doubtful || !n.known()
	return n
}

func (p *parser) expression() node {
	return p.nested(func() node {
		condition := p.operation(1)
		if !p.accept("?") {
			return condition
		}
		yes := p.expression()
		p.expect(":")
		return p.choose(condition, yes, p.expression())
	})
}

func (p *parser) operation(least int) node {
	x := p.operand()
	for precedence(p.peek(0)) >= least {
		operator := p.next()
		x = binary(operator, x, p.operation(precedence(operator)+1))
	}
	return x
}

func (p *parser) operand() node {
	switch operator := p.peek(0); operator {
	case "-", "+", "!", "~", "*", "&":
		p.next()
		return p.unary(operator, p.nested(p.operand))
	}
	if words := p.typeName(); words != nil && p.isCast(words) {
		p.tokens = p.tokens[len(words)+2:]
		return p.cast(words, p.nested(p.operand))
	}
	x := p.primary()
	for {
		switch {
		case p.accept("["):
			x = p.first(advance(x, p.expression()))
			p.expect("]")
		case p.accept("."), p.accept("->"): // formats do not describe structures
			p.next()
			x = node{}
		default:
			return x
		}
	}
}

// typeName returns the words between the brackets that come next, if they could spell a type.
func (p *parser) typeName() []string {
	if p.peek(0) != "(" {
		return nil
	}
	for i := 1; i < len(p.tokens); i++ {
		switch token := p.tokens[i]; {
		case token == ")" && i > 1:
			return p.tokens[1:i]
		case token == "*" && i > 1, token == "const":
		case !isLetter(token[0]) || p.tokens[i-1] == "*":
			return nil
		}
	}
	return nil
}

// isCast tells (type)-1 from (value)-1.
func (p *parser) isCast(words []string) bool {
	after := p.peek(len(words) + 2)
	if _, known := p.namedType(words); known || len(words) > 1 {
		return true
	}
	return after != "" && (isLetter(after[0]) || isDigit(after[0]) || after == "(" || after == "~" || after == "!")
}

func (p *parser) cast(words []string, x node) node {
	last := len(words) - 1
	pointer := words[last] == "*"
	if x.number == nil {
		if !pointer {
			return node{}
		}
		x.kind, _ = p.namedType(words[:last])
		return x
	}
	if words[last] == "bool" || words[last] == "_Bool" {
		return binary("!=", x, constant(0, cInt()))
	}
	kind, known := p.namedType(words)
	if !known {
		kind, known = p.fieldType(strings.Join(words, " "))
	}
	if !known {
		// A flag is cast to a type that holds it.
		if x.constant && x.number(nil) <= math.MaxInt32 {
			return x
		}
		return node{}
	}
	n := computed(kind, x.constant, func(s *state) uint64 { return kind.wrap(x.number(s)) })
	n.pointer = pointer
	return n
}

// fieldType learns a type from a field that has it.
func (p *parser) fieldType(name string) (integer, bool) {
	for _, f := range p.fields {
		if f.declared == name && f.storage == scalar {
			return f.kind, true
		}
	}
	return integer{}, false
}

func (p *parser) primary() node {
	if p.accept("REC", "->") || p.accept("(", "REC", ")", "->") {
		return p.field()
	}
	if strings.HasPrefix(p.peek(0), `"`) {
		return literal(p.strings())
	}
	switch token := p.next(); {
	case token == "(" && p.peek(0) == "{": // a block of statements
		return p.skip()
	case token == "(":
		x := p.expression()
		p.expect(")")
		return x
	case isDigit(token[0]):
		return p.integer(token)
	case token[0] == '\'':
		if s := unescape(token[1 : len(token)-1]); len(s) == 1 {
			return constant(uint64(s[0]), cInt())
		}
	case token == "sizeof":
		return p.sizeOf()
	case isLetter(token[0]) && p.accept("("):
		return p.call(token)
	case isLetter(token[0]):
		if value, ok := enumerator(token); ok {
			return constant(value, cInt())
		}
		return node{}
	}
	return p.giveUp()
}

func (p *parser) field() node {
	name := p.next()
	if name == "ent" && p.accept(".") { // the structure of the common fields
		name = "common_" + p.next()
	}
	if f := p.byName[name]; f != nil {
		return p.fieldNode(f)
	}
	return node{}
}

// strings joins adjacent string literals.
func (p *parser) strings() string {
	var s strings.Builder
	for strings.HasPrefix(p.peek(0), `"`) {
		token := p.next()
		s.WriteString(unescape(token[1 : len(token)-1]))
	}
	return s.String()
}

func (p *parser) integer(token string) node {
	digits := strings.TrimRight(token, "uUlL")
	suffix := strings.ToLower(token[len(digits):])
	value, err := strconv.ParseUint(digits, 0, 64)
	if err != nil {
		return p.giveUp()
	}
	unsigned := strings.Contains(suffix, "u")
	sizes := []uint8{4, p.long, 8}
	for _, size := range sizes[min(2, strings.Count(suffix, "l")):] {
		if bits := 8 * size; !unsigned && value>>(bits-1) == 0 {
			return constant(value, integer{size, true})
		} else if (unsigned || digits[0] == '0') && value>>bits == 0 {
			return constant(value, integer{size, false})
		}
	}
	return constant(value, integer{8, false})
}

func (p *parser) sizeOf() node {
	size := 0
	if words := p.typeName(); words != nil {
		p.tokens = p.tokens[len(words)+2:]
		kind, _ := p.namedType(words)
		size = int(kind.size)
	} else if f := p.byName[p.peek(3)]; f != nil && f.storage == fixed && p.accept("(", "REC", "->", f.name, ")") {
		size = f.size
	} else if x := p.nested(p.operand); x.number != nil {
		size = int(x.kind.size)
	}
	if size == 0 {
		return node{}
	}
	return constant(uint64(size), integer{p.long, false})
}
