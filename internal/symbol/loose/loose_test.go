package loose

import "testing"

func TestMatch(t *testing.T) {
	const push = "std::vector<std::pair<int, long> >::push_back"
	for _, c := range []struct {
		name, function string
		want           bool
	}{
		{"vector::push_back", push, true},
		{"std::vector<…>::push_back", push, true},
		{"std::vector<std::pair<int,long>>::push_back", push, true},
		{"std::vector<int>::push_back", push, false},
		{"push_back", push, false},
		{"ector::push_back", push, false},
		{"sort", "sort<int>", true},
		{"(…)::Table<…>::find", "(anonymous namespace)::Table<int>::find", true},
		{"parse", "parse.constprop.0", true},
		{"http.Server.Serve", "net/http.(*Server).Serve", true},
		{"main", "", false},
	} {
		if got := New("other", c.name).Match(c.function); got != c.want {
			t.Errorf("%q matches %q: %t", c.name, c.function, got)
		}
	}
}
