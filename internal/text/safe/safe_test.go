package safe

import "testing"

func TestText(t *testing.T) {
	for in, want := range map[string]string{
		`plain "é" \n`:     `plain "é" \n`,
		"a\x1b[31mb\n":     `a\x1b[31mb\n`,
		"\xff\u009b\u202e": `\xff\u009b\u202e`,
	} {
		if got := Text(in); got != want {
			t.Errorf("Text(%q) = %q, want %q", in, got, want)
		}
	}
	if got, want := Lines("a\rb\nc"), "a\\rb\nc"; got != want {
		t.Errorf("Lines = %q, want %q", got, want)
	}
}
