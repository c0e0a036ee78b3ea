package debuginfod

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestOffWithoutURLs(t *testing.T) {
	t.Setenv("DEBUGINFOD_URLS", " ")
	if c, err := FromEnvironment(); c != nil || err != nil {
		t.Errorf("got %v, %v", c, err)
	}
}

func TestDownload(t *testing.T) {
	testenv.NeedHost(t)
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch r.URL.Path {
		case "/buildid/01/debuginfo":
			_, _ = io.WriteString(w, "\x01")
		case "/buildid/02/debuginfo":
			_, _ = io.WriteString(w, "other")
		case "/buildid/03/debuginfo":
			_, _ = w.Write(make([]byte, 1<<20)) // of unannounced length
		case "/buildid/05/debuginfo":
			<-r.Context().Done()
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	cache := t.TempDir()
	for name, value := range map[string]string{"URLS": server.URL + "/", "CACHE_PATH": cache, "MAXSIZE": "1000", "TIMEOUT": "", "MAXTIME": ""} {
		t.Setenv("DEBUGINFOD_"+name, value)
	}
	client, err := FromEnvironment()
	if err != nil {
		t.Fatal(err)
	}
	client.Check = func(path string, id []byte) error {
		if data, _ := os.ReadFile(path); string(data) != string(id) {
			return errors.New("another build")
		}
		return nil
	}
	for _, c := range []struct {
		id       byte
		failure  string
		requests int32
	}{{1, "", 1}, {1, "", 0}, {2, "another build", 1}, {3, "DEBUGINFOD_MAXSIZE", 1}, {4, "", 1}, {4, "", 0}} {
		path, err := client.Download([]byte{c.id}, "debuginfo")
		if (path != "") != (c.id == 1) || (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) || requests.Swap(0) != c.requests {
			t.Errorf("%+v: got %q, %v", c, path, err)
		}
	}
	if kept, _ := filepath.Glob(cache + "/0[23]/*"); len(kept) > 0 {
		t.Errorf("the cache keeps %q", kept)
	}
	client.stallTime = 1
	if _, err := client.Download([]byte{5}, "debuginfo"); err == nil || !strings.Contains(err.Error(), "DEBUGINFOD_TIMEOUT") {
		t.Errorf("a silent server gives %v", err)
	}
	if _, err := client.Download([]byte{6}, "debuginfo"); err != nil {
		t.Errorf("the silent server was asked again: %v", err)
	}
}

func TestFileServersAndSignaturePolicies(t *testing.T) {
	root := t.TempDir()
	path := filepath.Join(root, "buildid", "01", "debuginfo")
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte{1}, 0o600)); err != nil {
		t.Fatal(err)
	}
	for urls, served := range map[string]bool{
		"file://ROOT":                                      true,
		"ima:enforcing file://ROOT":                        false,
		"file://ROOT/none ima:enforcing file://ROOT":       false,
		"ima:enforcing file://ROOT ima:ignore file://ROOT": true,
	} {
		cache := t.TempDir()
		t.Setenv("DEBUGINFOD_URLS", strings.ReplaceAll(urls, "ROOT", root))
		t.Setenv("DEBUGINFOD_CACHE_PATH", cache)
		client, err := FromEnvironment()
		if err != nil {
			t.Fatal(err)
		}
		client.Check = func(string, []byte) error { return nil }
		got, err := client.Download([]byte{1}, "debuginfo")
		cached, _ := filepath.Glob(filepath.Join(cache, "*", "*"))
		warned := err != nil && strings.Contains(err.Error(), "ima:enforcing")
		if (got != "") != served || (cached != nil) != served || warned == served {
			t.Errorf("%s: got %q, %v, and cached %v", urls, got, err, cached)
		}
	}
}
