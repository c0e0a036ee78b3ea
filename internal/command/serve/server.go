package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/prometheus/exporter-toolkit/web"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/fleet"
	"github.com/sideband-perf/sideband/internal/view/exposition"
)

const (
	readTimeout     = 10 * time.Second
	writeTimeout    = 30 * time.Second
	idleTimeout     = 2 * time.Minute
	shutdownTimeout = 5 * time.Second
	tendInterval    = 5 * time.Second

	maxHeaderBytes = 16 << 10
	maxScrapes     = 8 // at a time: each holds a page in memory
)

type server struct {
	notice    func(string)
	webConfig string
	collector *fleet.Collector
	profiler  *profiler // nil without --profile
	listeners []net.Listener
	scrapes   chan struct{}
}

func (s *server) listen(addresses []string) error {
	for _, address := range addresses {
		// Go would take an empty address for every interface.
		if _, port, err := net.SplitHostPort(strings.TrimSpace(address)); err != nil || port == "" {
			return cli.Usagef("--web.listen-address %q: expected HOST:PORT, such as %s", address, defaultAddress)
		}
		l, err := net.Listen("tcp", strings.TrimSpace(address))
		if err != nil {
			return fmt.Errorf("%w.\nChoose another address with --web.listen-address", err)
		}
		s.listeners = append(s.listeners, l)
		if bound, ok := l.Addr().(*net.TCPAddr); ok && !bound.IP.IsLoopback() && s.webConfig == "" {
			s.notice(fmt.Sprintf("whoever can reach %s is served without a password.\nTo require one: --web.config.file", bound))
		}
	}
	return nil
}

func (s *server) closeListeners() {
	for _, l := range s.listeners {
		_ = l.Close() // a shutdown has closed it already
	}
}

// serve answers requests until ctx ends, which also cancels a profile.
func (s *server) serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	debug.FreeOSMemory() // loading BPF programs has read the kernel's types
	routes, logger := s.routes(), s.logger()
	failed := make(chan error, len(s.listeners))
	var servers []*http.Server
	for _, l := range s.listeners {
		one := &http.Server{
			Handler: routes, BaseContext: func(net.Listener) context.Context { return ctx },
			ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		}
		servers = append(servers, one)
		go func() { failed <- web.Serve(l, one, &web.FlagConfig{WebConfigFile: &s.webConfig}, logger) }()
		s.notice(fmt.Sprintf("serving /metrics on %s", l.Addr()))
	}
	err := s.tend(ctx, failed)
	cancel()
	patience, stop := context.WithTimeout(context.Background(), shutdownTimeout)
	defer stop()
	for _, one := range servers {
		if one.Shutdown(patience) != nil {
			err = errors.Join(err, one.Close())
		}
	}
	return err
}

func (s *server) tend(ctx context.Context, failed <-chan error) error {
	for ticks := time.Tick(tendInterval); ; {
		select {
		case <-ticks:
			s.collector.Tend()
		case err := <-failed:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

// logger turns the warnings of the toolkit and of net/http into notices.
func (s *server) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(noticeWriter(s.notice), &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.TimeKey || attr.Key == slog.LevelKey {
				return slog.Attr{}
			}
			return attr
		},
	}))
}

type noticeWriter func(string)

func (notice noticeWriter) Write(line []byte) (int, error) {
	notice(strings.TrimSpace(string(line)))
	return len(line), nil
}

func (s *server) routes() http.Handler {
	s.scrapes = make(chan struct{}, maxScrapes)
	mux, index := http.NewServeMux(), "/metrics\n"
	mux.HandleFunc("GET /metrics", s.metrics)
	if s.profiler != nil {
		mux.Handle("GET "+profilePath, s.profiler)
		index += profilePath + "?seconds=N\n"
	} else {
		mux.HandleFunc("GET "+profilePath, func(w http.ResponseWriter, _ *http.Request) {
			refuse(w, http.StatusNotFound, "sideband serve was started without --profile")
		})
	}
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, index) })
	return mux
}

func (s *server) metrics(w http.ResponseWriter, _ *http.Request) {
	select {
	case s.scrapes <- struct{}{}:
		defer func() { <-s.scrapes }()
	default:
		http.Error(w, "too many scrapes at once", http.StatusServiceUnavailable)
		return
	}
	var page exposition.Page
	s.collector.Collect(&page)
	if s.profiler != nil {
		s.profiler.collect(&page)
	}
	w.Header().Set("Content-Type", exposition.ContentType)
	_ = page.Write(w) // fails only if the client has gone
}
