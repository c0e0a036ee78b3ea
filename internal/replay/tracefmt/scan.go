package tracefmt

import (
	"errors"
	"strconv"
	"strings"
)

// scan splits C source into tokens. Literals keep their quotes.
func scan(source string) ([]string, error) {
	var tokens []string
	for {
		source = strings.TrimLeft(source, " \t\r\n\x00")
		if source == "" {
			return tokens, nil
		}
		n := tokenLength(source)
		if n > len(source) {
			return nil, errors.New("a string in its print format does not end")
		}
		tokens = append(tokens, source[:n])
		source = source[n:]
	}
}

func tokenLength(s string) int {
	n := 1
	switch c := s[0]; {
	case c == '"' || c == '\'':
		for ; n < len(s) && s[n] != c; n++ {
			if s[n] == '\\' {
				n++
			}
		}
		return n + 1
	case isLetter(c) || isDigit(c):
		for n < len(s) && (isLetter(s[n]) || isDigit(s[n])) {
			n++
		}
	case len(s) > 1 && (s[:2] == "->" || s[:2] == "++" || s[:2] == "--" || precedence(s[:2]) > 0):
		return 2
	}
	return n
}

func isLetter(c byte) bool { return c == '_' || 'a' <= c|0x20 && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }

// unescape resolves the backslashes in a literal's contents.
func unescape(s string) string {
	var out []byte
	for s != "" {
		if s[0] != '\\' || len(s) == 1 {
			out = append(out, s[0])
			s = s[1:]
		} else if r, _, rest, err := strconv.UnquoteChar(s, 0); err == nil {
			out = append(out, byte(r))
			s = rest
		} else if s[1] == '0' {
			out = append(out, 0)
			s = s[2:]
		} else {
			out = append(out, s[1])
			s = s[2:]
		}
	}
	return string(out)
}

func nesting(token string) int {
	switch token {
	case "(", "[", "{":
		return 1
	case ")", "]", "}":
		return -1
	}
	return 0
}

// splitArguments splits at the commas that no bracket encloses.
func splitArguments(tokens []string) [][]string {
	var arguments [][]string
	depth, start := 0, 0
	for i, token := range tokens {
		if depth += nesting(token); token == "," && depth == 0 {
			arguments = append(arguments, tokens[start:i])
			start = i + 1
		}
	}
	return append(arguments, tokens[start:])
}
