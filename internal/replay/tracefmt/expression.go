package tracefmt

import "cmp"

// state is one sample on its way through a format.
type state struct {
	data    []byte
	symbols Symbols
	failed  bool // something could not be evaluated, so the text is void
}

func (s *state) fail() uint64 {
	s.failed = true
	return 0
}

// A node is a compiled expression. It has a function for each way in which it can
// be read, and none if its value cannot be known.
type node struct {
	number   func(*state) uint64
	memory   func(*state) []byte         // an array's contents
	text     func(*state, []byte) []byte // appends a string
	place    func(*state) []byte         // where a scalar is stored
	kind     integer                     // the number's, or the elements'
	constant bool
	pointer  bool // arithmetic on it would need the size of what it points to
}

func (n node) known() bool { return n.number != nil || n.memory != nil || n.text != nil }

func constant(value uint64, kind integer) node {
	value = kind.wrap(value)
	return node{number: func(*state) uint64 { return value }, kind: kind, constant: true}
}

// computed returns a number, which it works out now if its operands are constant.
func computed(kind integer, isConstant bool, number func(*state) uint64) node {
	if !isConstant {
		return node{number: number, kind: kind}
	}
	var s state
	value := number(&s)
	if !s.failed {
		return constant(value, kind)
	}
	return node{}
}

func literal(s string) node {
	b := []byte(s)
	return node{memory: func(*state) []byte { return b }, kind: integer{1, false}}
}

func truth(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// asNumber and asText fail when they are run, not before: the branch may never be taken.
func (n node) asNumber() func(*state) uint64 {
	if n.number == nil {
		return (*state).fail
	}
	return n.number
}

func (t *target) asText(n node) func(*state, []byte) []byte {
	switch {
	case n.text != nil:
		return n.text
	case n.memory != nil:
		return func(s *state, dst []byte) []byte { return append(dst, cString(n.memory(s))...) }
	}
	number := n.asNumber()
	return func(s *state, dst []byte) []byte {
		addr := number(s)
		if text, ok := t.constants[addr]; ok {
			return append(dst, text...)
		} else if addr == 0 {
			return append(dst, "(null)"...)
		}
		return appendHex(dst, addr)
	}
}

func (t *target) fieldNode(f *field) node {
	memory := func(s *state) []byte {
		b, ok := f.bytes(s.data, t)
		if !ok {
			s.fail()
		}
		return b
	}
	if f.storage != scalar {
		return node{memory: memory, kind: f.kind}
	}
	return node{place: memory, kind: f.kind, pointer: f.address, number: func(s *state) uint64 {
		if f.offset+f.size > len(s.data) {
			return s.fail()
		}
		return t.load(s.data[f.offset:], f.kind)
	}}
}

// advance returns the array that starts some elements into another.
func advance(array, index node) node {
	if array.memory == nil || index.number == nil || array.kind.size == 0 {
		return node{}
	}
	size := uint64(array.kind.size)
	return node{kind: array.kind, memory: func(s *state) []byte {
		b := array.memory(s)
		i := index.number(s)
		if i > uint64(len(b))/size {
			s.fail()
			return nil
		}
		return b[i*size:]
	}}
}

// first returns an array's first element.
func (t *target) first(array node) node {
	if array.memory == nil || array.kind.size == 0 {
		return node{}
	}
	return node{place: array.memory, kind: array.kind, number: func(s *state) uint64 {
		if b := array.memory(s); len(b) >= int(array.kind.size) {
			return t.load(b, array.kind)
		}
		return s.fail()
	}}
}

func (t *target) unary(operator string, x node) node {
	switch {
	case operator == "*":
		return t.first(x)
	case operator == "&" && x.memory != nil:
		return x
	case operator == "&":
		return node{memory: x.place, kind: x.kind}
	case x.number == nil:
		return node{}
	case operator == "!":
		return binary("==", x, constant(0, cInt()))
	case operator == "~":
		return binary("^", x, constant(^uint64(0), cInt()))
	}
	return binary(operator, constant(0, cInt()), x)
}

func precedence(operator string) int {
	switch operator {
	case "||":
		return 1
	case "&&":
		return 2
	case "|":
		return 3
	case "^":
		return 4
	case "&":
		return 5
	case "==", "!=":
		return 6
	case "<", ">", "<=", ">=":
		return 7
	case "<<", ">>":
		return 8
	case "+", "-":
		return 9
	case "*", "/", "%":
		return 10
	}
	return 0
}

func binary(operator string, x, y node) node {
	if operator == "+" && x.memory != nil {
		return advance(x, y)
	}
	if x.number == nil || y.number == nil || (x.pointer || y.pointer) && (operator == "+" || operator == "-") {
		return node{}
	}
	a := x.number
	b := y.number
	kind := common(x.kind, y.kind)
	isConstant := x.constant && y.constant
	switch operator {
	case "&&":
		return computed(cInt(), isConstant, func(s *state) uint64 { return truth(a(s) != 0 && b(s) != 0) })
	case "||":
		return computed(cInt(), isConstant, func(s *state) uint64 { return truth(a(s) != 0 || b(s) != 0) })
	case "<<", ">>":
		kind = x.kind.promoted()
		return computed(kind, isConstant, func(s *state) uint64 { return shift(s, operator == "<<", kind, a(s), b(s)) })
	case "==", "!=", "<", ">", "<=", ">=":
		return computed(cInt(), isConstant, func(s *state) uint64 {
			return truth(compare(operator, kind, kind.wrap(a(s)), kind.wrap(b(s))))
		})
	}
	return computed(kind, isConstant, func(s *state) uint64 {
		return kind.wrap(arithmetic(s, operator[0], kind, kind.wrap(a(s)), kind.wrap(b(s))))
	})
}

func shift(s *state, left bool, kind integer, a, by uint64) uint64 {
	switch {
	case by >= 8*uint64(kind.size):
		return s.fail()
	case left:
		return kind.wrap(a << by)
	case kind.signed:
		return uint64(int64(a) >> by)
	}
	return a >> by
}

func compare(operator string, kind integer, a, b uint64) bool {
	order := cmp.Compare(a, b)
	if kind.signed {
		order = cmp.Compare(int64(a), int64(b))
	}
	switch {
	case operator == "!=":
		return order != 0
	case order == 0:
		return len(operator) == 2
	case order < 0:
		return operator[0] == '<'
	}
	return operator[0] == '>'
}

func arithmetic(s *state, operator byte, kind integer, a, b uint64) uint64 {
	switch operator {
	case '+':
		return a + b
	case '-':
		return a - b
	case '*':
		return a * b
	case '&':
		return a & b
	case '|':
		return a | b
	case '^':
		return a ^ b
	}
	if b == 0 {
		return s.fail()
	}
	quotient := a / b
	if kind.signed {
		quotient = uint64(int64(a) / int64(b))
	}
	if operator == '/' {
		return quotient
	}
	return a - quotient*b
}

func (t *target) choose(condition, yes, no node) node {
	test := condition.number
	if test == nil || !yes.known() && !no.known() {
		return node{}
	}
	if yes.number == nil && yes.known() || no.number == nil && no.known() {
		a, b := t.asText(yes), t.asText(no)
		return node{text: func(s *state, dst []byte) []byte {
			if test(s) != 0 {
				return a(s, dst)
			}
			return b(s, dst)
		}}
	}
	a := yes.asNumber()
	b := no.asNumber()
	kind := common(yes.kind, no.kind)
	n := computed(kind, condition.constant && yes.constant && no.constant, func(s *state) uint64 {
		if test(s) != 0 {
			return kind.wrap(a(s))
		}
		return kind.wrap(b(s))
	})
	n.pointer = yes.pointer || no.pointer
	return n
}
