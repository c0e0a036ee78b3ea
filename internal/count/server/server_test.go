package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

func TestServeUntilCancelled(t *testing.T) {
	s, err := Listen(Options{Addresses: []string{" 127.0.0.1:0 "}, Notice: func(string) {}})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	metrics := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "up 1\n") }
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- s.Serve(ctx, Handlers{Metrics: http.HandlerFunc(metrics)}) }()

	for path, want := range map[string]string{
		"/":         "/metrics\n",
		"/metrics":  "up 1\n",
		ProfilePath: "sideband serve was started without --profile\n",
	} {
		response, err := http.Get("http://" + s.listeners[0].Addr().String() + path)
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || string(got) != want {
			t.Errorf("%s: got %q, %v; want %q", path, got, err, want)
		}
	}
	cancel()
	if err := <-served; err != nil {
		t.Error(err)
	}
}

func TestAddressWithoutPort(t *testing.T) {
	_, err := Listen(Options{Addresses: []string{"127.0.0.1:"}})
	if _, ok := errors.AsType[*AddressError](err); !ok {
		t.Errorf("got %v, want an AddressError", err)
	}
}

func TestScrapesAreLimited(t *testing.T) {
	entered := make(chan struct{}, maxScrapes+1)
	release := make(chan struct{})
	handler := limitScrapes(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		entered <- struct{}{}
		<-release
	}))
	scrape := func() int {
		response := httptest.NewRecorder()
		handler(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		return response.Code
	}
	var underWay sync.WaitGroup
	for range maxScrapes {
		underWay.Go(func() { scrape() })
		<-entered
	}
	if got := scrape(); got != http.StatusServiceUnavailable {
		t.Errorf("one scrape too many: got status %d", got)
	}
	close(release)
	underWay.Wait()
	if got := scrape(); got != http.StatusOK {
		t.Errorf("once the others have ended: got status %d", got)
	}
}
