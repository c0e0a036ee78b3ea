// Package formula reads and evaluates the expression language of perf's metrics.
//
// A value that is unknown is NaN, and so is all that follows from it.
package formula

import "math"

// Kind says what a node is.
type Kind uint8

// The kinds of node.
const (
	Number    Kind = iota
	Name           // an event or another metric
	Constant       // a fact about the machine, such as #smt_on
	Query          // a function of a name, such as has_event(cycles)
	Operation      // an operator, a function of values, or "if" with the condition first
	Input          // stands for a count, which [Node.Value] asks for by its index
)

// Node is an expression.
type Node struct {
	Kind     Kind
	Number   float64
	Text     string // the name, the constant in lower case without its #, the function or the operator
	Argument string // of a query
	Index    int    // of an input
	Operands []*Node
}

// Bind returns the expression with each name, constant and query replaced by what replace gives for it. A branch that
// a constant condition rules out is dropped unvisited, so that its events need not exist.
func (n *Node) Bind(replace func(*Node) (*Node, error)) (*Node, error) {
	switch n.Kind {
	case Number, Input:
		return n, nil
	case Name, Constant, Query:
		return replace(n)
	case Operation:
	}
	bound := &Node{Kind: Operation, Text: n.Text}
	constant := true
	for i, operand := range n.Operands {
		operand, err := operand.Bind(replace)
		if err != nil {
			return nil, err
		}
		if i == 0 && n.Text == "if" && operand.Kind == Number && !math.IsNaN(operand.Number) {
			return n.branch(operand.Number).Bind(replace)
		}
		constant = constant && operand.Kind == Number
		bound.Operands = append(bound.Operands, operand)
	}
	if constant {
		return &Node{Number: bound.Value(nil)}, nil
	}
	return bound, nil
}

func (n *Node) branch(condition float64) *Node {
	if condition != 0 {
		return n.Operands[1]
	}
	return n.Operands[2]
}

// Value evaluates a bound expression. A division by zero is unknown, even in d_ratio, for which perf gives 0.
func (n *Node) Value(input func(index int) float64) float64 {
	switch n.Kind {
	case Number:
		return n.Number
	case Input:
		return input(n.Index)
	case Name, Constant, Query:
		return math.NaN()
	case Operation:
	}
	a := n.Operands[0].Value(input)
	if math.IsNaN(a) {
		return a
	}
	if n.Text == "if" {
		return n.branch(a).Value(input)
	}
	b := n.Operands[1].Value(input)
	if math.IsNaN(b) {
		return b
	}
	if value := apply(n.Text, a, b); !math.IsInf(value, 0) {
		return value
	}
	return math.NaN()
}

func apply(operator string, a, b float64) float64 {
	switch operator {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	case "/", "d_ratio":
		return a / b
	case "%":
		return math.Mod(math.Trunc(a), math.Trunc(b))
	case "min":
		return min(a, b)
	case "max":
		return max(a, b)
	case "<":
		return Truth(a < b)
	case ">":
		return Truth(a > b)
	case "<=":
		return Truth(a <= b)
	case ">=":
		return Truth(a >= b)
	case "&":
		return Truth(a != 0 && b != 0)
	case "|":
		return Truth(a != 0 || b != 0)
	case "^":
		return Truth((a != 0) != (b != 0))
	}
	return math.NaN()
}

// Truth returns the language's value for a condition.
func Truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
