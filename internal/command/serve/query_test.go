package serve

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestQueryIsNeverIgnored(t *testing.T) {
	p := &profiler{profileFlags: profileFlags{maxSeconds: 60}}
	for query, want := range map[string]string{
		"seconds=1&hz=1000":   `unknown parameter "hz"`,
		"Seconds=1":           `unknown parameter "Seconds"`,
		"seconds=1&seconds=2": "more than one value",
		"seconds=1;debug=1":   "cannot read the query",
	} {
		response := httptest.NewRecorder()
		p.ServeHTTP(response, httptest.NewRequest(http.MethodGet, profilePath+"?"+query, nil))
		if response.Code != http.StatusBadRequest || !strings.Contains(response.Body.String(), want) {
			t.Errorf("%s: got %d, %s", query, response.Code, response.Body)
		}
	}
	for query, want := range map[string]int{"": 30, "seconds=": 30, "seconds=5&seconds=5": 5, "seconds=+7": 7} {
		if request, err := p.parseQuery(query); err != nil || request.seconds != want {
			t.Errorf("%q: got %+v, %v", query, request, err)
		}
	}
}

func TestAdviceNamesTheFlagsOfServe(t *testing.T) {
	got := forServe("no frame pointers. Record with --call-graph unwind.\nAdd --symfs DIR")
	if want := "no frame pointers. Serve with --profile-call-graph unwind."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
