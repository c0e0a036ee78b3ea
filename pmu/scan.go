package pmu

import (
	"strconv"
	"strings"
	"unicode"
)

// token is a piece of the input.
type token struct {
	text   string
	offset int
}

// number reads t as perf does: hexadecimal after 0x, and otherwise decimal.
func (t token) number() (uint64, error) {
	digits := strings.ToLower(t.text)
	base := 10
	if hex, ok := strings.CutPrefix(digits, "0x"); ok {
		digits = hex
		base = 16
	}
	n, err := strconv.ParseUint(digits, base, 64)
	if err != nil {
		return 0, t.errorf("expected a number of up to 64 bits, such as 60 or 0x3c, found %q", t.text)
	}
	return n, nil
}

// term is name=value, or a name alone.
type term struct {
	name, value token
	hasValue    bool
	quoted      bool
}

// number returns the term's value. A name alone means 1.
func (t term) number() (uint64, error) {
	if !t.hasValue {
		return 1, nil
	}
	return t.value.number()
}

func (t term) String() string {
	switch {
	case t.quoted:
		return t.name.text + "='" + t.value.text + "'"
	case t.hasValue:
		return t.name.text + "=" + t.value.text
	}
	return t.name.text
}

// scanner cuts the input into words and punctuation, and skips the space between.
type scanner struct {
	input  string
	offset int
}

// rest returns the input from the next thing that is not space.
func (s *scanner) rest() token {
	text := strings.TrimLeftFunc(s.input[s.offset:], unicode.IsSpace)
	s.offset = len(s.input) - len(text)
	return token{text, s.offset}
}

func (s *scanner) at(punctuation string) bool {
	return strings.HasPrefix(s.rest().text, punctuation)
}

func (s *scanner) take(punctuation string) bool {
	if !s.at(punctuation) {
		return false
	}
	s.offset += len(punctuation)
	return true
}

// word takes what lies before the next space or punctuation, which may be nothing.
func (s *scanner) word() token { return s.until(",:/{}='") }

func (s *scanner) until(stops string) token {
	t := s.rest()
	if end := strings.IndexFunc(t.text, func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune(stops, r)
	}); end >= 0 {
		t.text = t.text[:end]
	}
	s.offset += len(t.text)
	return t
}

// expected reports that the next thing is not what the grammar needs.
func (s *scanner) expected(what string) *Error {
	rest := s.rest()
	if rest.text == "" {
		return rest.errorf("expected %s, found the end of the events", what)
	}
	found := s.word().text
	if found == "" {
		found = rest.text[:1]
	}
	return rest.errorf("expected %s, found %q", what, found)
}

// terms takes a comma-separated list of terms, which may be empty.
func (s *scanner) terms() ([]term, error) {
	var terms []term
	for !s.at("/") && s.rest().text != "" {
		t := term{name: s.word()}
		if t.name.text == "" {
			return nil, s.expected("a term")
		}
		if t.hasValue = s.take("="); t.hasValue {
			if err := s.value(&t); err != nil {
				return nil, err
			}
		}
		if terms = append(terms, t); len(terms) > maxTerms {
			return nil, t.name.errorf("an event may have at most %d terms", maxTerms)
		}
		if !s.take(",") {
			break
		}
	}
	return terms, nil
}

func (s *scanner) value(t *term) error {
	if t.quoted = s.take("'"); t.quoted {
		text, _, closed := strings.Cut(s.input[s.offset:], "'")
		if !closed {
			return token{offset: s.offset - 1}.errorf("this quote is never closed")
		}
		t.value = token{text, s.offset}
		s.offset += len(text) + 1
	} else {
		t.value = s.until(",/{}")
	}
	if t.value.text == "" {
		return s.expected("a value for " + strconv.Quote(t.name.text))
	}
	return nil
}
