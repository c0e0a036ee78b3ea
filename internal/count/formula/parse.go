package formula

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// These limits keep the recursion of parsing and evaluating small.
const (
	maxLength = 1 << 18
	maxDepth  = 500
)

// precedence lists the binary operators, the loosest first.
var precedence = [...]string{"|", "^", "&", "<= >= < >", "+ -", "* / %"}

type parser struct {
	text   string
	offset int
	depth  int
	err    error // the first; once it is set the parser takes nothing more
}

// Parse reads an expression. In a name, @ stands for the slash of an event, and a backslash escapes - , and =.
func Parse(text string) (*Node, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("a formula may have at most %d bytes", maxLength)
	}
	p := parser{text: text}
	n := p.conditional()
	if p.rest() != "" {
		p.expected("an operator")
	}
	return n, p.err
}

func (p *parser) rest() string {
	rest := strings.TrimLeft(p.text[p.offset:], " \t\r\n")
	p.offset = len(p.text) - len(rest)
	return rest
}

func (p *parser) expected(what string) {
	found := "the end"
	if rest := p.rest(); rest != "" {
		found = fmt.Sprintf("%.20q", rest)
	}
	if p.err == nil {
		p.err = fmt.Errorf("expected %s at column %d of the formula, found %s", what, p.offset+1, found)
	}
}

// take takes punctuation, which may have spaces within it, as Intel's "> =" does.
func (p *parser) take(punctuation string) bool {
	before := p.offset
	for _, c := range []byte(punctuation) {
		if rest := p.rest(); p.err != nil || rest == "" || rest[0] != c {
			p.offset = before
			return false
		}
		p.offset++
	}
	return true
}

func (p *parser) need(punctuation string) {
	if !p.take(punctuation) {
		p.expected(strconv.Quote(punctuation))
	}
}

func (p *parser) takeWord(word string) bool {
	before := p.offset
	if p.err == nil && strings.EqualFold(p.word(), word) {
		return true
	}
	p.offset = before
	return false
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func (p *parser) word() string {
	var word []byte
	rest := p.rest()
	i := 0
	for ; i < len(rest); i++ {
		c := rest[i]
		isLetter := c|0x20 >= 'a' && c|0x20 <= 'z'
		switch {
		case c == '\\' && i+1 < len(rest):
			i++
			c = rest[i]
		case c == '@':
			c = '/'
		case (c == '-' || c == '+') && i > 0 && isDigit(rest[0]) && rest[i-1]|0x20 == 'e': // as in 1e-9
		case !isLetter && !isDigit(c) && !strings.ContainsRune("_.:?", rune(c)):
			p.offset += i
			return string(word)
		}
		word = append(word, c)
	}
	p.offset += i
	return string(word)
}

func operation(operator string, operands ...*Node) *Node {
	return &Node{Kind: Operation, Text: operator, Operands: operands}
}

func (p *parser) conditional() *Node {
	then := p.binary(0)
	if !p.takeWord("if") {
		return then
	}
	condition := p.binary(0)
	if !p.takeWord("else") {
		p.expected(`"else"`)
	}
	return operation("if", condition, then, p.conditional())
}

func (p *parser) binary(level int) *Node {
	if level == len(precedence) {
		return p.operand()
	}
	operators := strings.Fields(precedence[level])
	left := p.binary(level + 1)
	for {
		i := slices.IndexFunc(operators, p.take)
		if i < 0 {
			return left
		}
		left = operation(operators[i], left, p.binary(level+1))
	}
}

func (p *parser) operand() *Node {
	p.depth++
	defer func() { p.depth-- }()
	switch {
	case p.depth > maxDepth:
		p.expected("less nesting")
		return &Node{}
	case p.take("-"):
		return operation("-", &Node{}, p.operand())
	case p.take("("):
		n := p.conditional()
		p.need(")")
		return n
	case p.take("#"):
		return &Node{Kind: Constant, Text: strings.ToLower(p.name())}
	}
	word := p.name()
	if p.take("(") {
		return p.call(strings.ToLower(word))
	}
	if number, err := strconv.ParseFloat(word, 64); err == nil && (isDigit(word[0]) || word[0] == '.') {
		return &Node{Number: number}
	}
	return &Node{Kind: Name, Text: word}
}

func (p *parser) name() string {
	word := p.word()
	if word == "" {
		p.expected("a number or a name")
	}
	return word
}

func (p *parser) call(function string) *Node {
	n := &Node{Kind: Query, Text: function}
	switch function {
	case "min", "max", "d_ratio":
		first := p.conditional()
		p.need(",")
		n = operation(function, first, p.conditional())
	case "source_count", "has_event", "strcmp_cpuid_str":
		n.Argument = p.name()
	default:
		p.offset = strings.LastIndex(p.text[:p.offset], "(")
		p.expected("an operator, since " + function + " is not a function,")
	}
	p.need(")")
	return n
}
