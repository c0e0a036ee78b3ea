package pmu

import "testing"

func TestWhereAFunctionsNameEnds(t *testing.T) {
	for _, c := range []struct{ name, rest string }{
		{"parse", " n p->x/period=2/"},
		{"parse", " +8(%di):s32,cs"},
		{"net/http.(*conn).serve", " c.r"},
		{"ns::f(int, char*) const", " this->x"},
		{"operator new(unsigned long)", " $arg1"},
		{"operator delete", ""},
		{"T::operator+", " n"},
		{"char* f<int>(int)", " n"},
		{"non-virtual thunk to T::f()", ""},
		{"f (int)", ""},
		{"<a::P as core::ops::Add>::add", " self"},
	} {
		if text := c.name + c.rest; text[:symbolLength(text)] != c.name {
			t.Errorf("%q: got %q", text, text[:symbolLength(text)])
		}
	}
}
