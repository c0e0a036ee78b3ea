// Package server is the HTTP server of a machine's metrics and profiles, with the TLS and authentication of
// Prometheus's exporters.
package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/exporter-toolkit/web"
)

// ProfilePath is where go tool pprof asks for a CPU profile.
const ProfilePath = "/debug/pprof/profile"

const (
	readTimeout     = 10 * time.Second
	writeTimeout    = 30 * time.Second
	idleTimeout     = 2 * time.Minute
	shutdownTimeout = 5 * time.Second

	maxHeaderBytes = 16 << 10
	maxScrapes     = 8 // at a time: each holds a page in memory
)

// Options say where and how to listen.
type Options struct {
	Addresses []string     // each HOST:PORT
	WebConfig string       // the file that sets up TLS and authentication; "" for neither
	Notice    func(string) // is called from several goroutines
}

// Handlers answer the requests.
type Handlers struct {
	Metrics http.Handler
	Profile http.Handler // nil if no profiles are served
}

// Server has its addresses, and is ready to serve.
type Server struct {
	options   Options
	listeners []net.Listener
}

// AddressError reports an address that is not HOST:PORT.
type AddressError struct{ Address string }

func (e *AddressError) Error() string { return fmt.Sprintf("%q: expected HOST:PORT", e.Address) }

// Listen checks the web configuration and takes the addresses. Call Close when done with the server.
func Listen(options Options) (*Server, error) {
	if err := web.Validate(options.WebConfig); err != nil {
		return nil, fmt.Errorf("--web.config.file %s: %w", options.WebConfig, err)
	}
	s := &Server{options: options}
	for _, address := range options.Addresses {
		if err := s.listen(address); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

func (s *Server) listen(address string) error {
	// Go would take an empty address for every interface.
	if _, port, err := net.SplitHostPort(strings.TrimSpace(address)); err != nil || port == "" {
		return &AddressError{address}
	}
	l, err := net.Listen("tcp", strings.TrimSpace(address))
	if err != nil {
		return fmt.Errorf("%w.\nChoose another address with --web.listen-address", err)
	}
	s.listeners = append(s.listeners, l)
	if bound, ok := l.Addr().(*net.TCPAddr); ok && !bound.IP.IsLoopback() && s.options.WebConfig == "" {
		s.options.Notice(fmt.Sprintf("whoever can reach %s is served without a password.\n"+
			"To require one: --web.config.file", bound))
	}
	return nil
}

// Close gives up the addresses.
func (s *Server) Close() {
	for _, l := range s.listeners {
		_ = l.Close() // Serve may have closed it already.
	}
}

// Serve answers requests until ctx ends, which also cancels a profile that is being taken.
func (s *Server) Serve(ctx context.Context, handlers Handlers) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	routes := handlers.routes()
	logger := s.logger()
	failed := make(chan error, len(s.listeners))
	var servers []*http.Server
	for _, l := range s.listeners {
		one := &http.Server{
			Handler:        routes,
			BaseContext:    func(net.Listener) context.Context { return ctx },
			ReadTimeout:    readTimeout,
			WriteTimeout:   writeTimeout,
			IdleTimeout:    idleTimeout,
			MaxHeaderBytes: maxHeaderBytes,
		}
		servers = append(servers, one)
		go func() { failed <- web.Serve(l, one, &web.FlagConfig{WebConfigFile: &s.options.WebConfig}, logger) }()
		s.options.Notice(fmt.Sprintf("serving /metrics on %s", l.Addr()))
	}
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	cancel()
	return errors.Join(err, shutDown(servers))
}

// shutDown lets the requests that are under way finish, for a while.
func shutDown(servers []*http.Server) error {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	var err error
	for _, one := range servers {
		if one.Shutdown(ctx) != nil {
			err = errors.Join(err, one.Close())
		}
	}
	return err
}

// logger turns the warnings of the toolkit and of net/http into notices.
func (s *Server) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(noticeWriter(s.options.Notice), &slog.HandlerOptions{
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

func (h Handlers) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", limitScrapes(h.Metrics))
	index := "/metrics\n"
	if h.Profile != nil {
		mux.Handle("GET "+ProfilePath, h.Profile)
		index += ProfilePath + "?seconds=N\n"
	} else {
		mux.HandleFunc("GET "+ProfilePath, func(w http.ResponseWriter, _ *http.Request) {
			RefuseProfile(w, http.StatusNotFound, "sideband serve was started without --profile")
		})
	}
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, index) })
	return mux
}

// RefuseProfile answers with an error, in such a way that go tool pprof shows the reason.
func RefuseProfile(w http.ResponseWriter, status int, reason string) {
	w.Header().Set("X-Go-Pprof", "1")
	http.Error(w, reason, status)
}

func limitScrapes(metrics http.Handler) http.HandlerFunc {
	underWay := make(chan struct{}, maxScrapes)
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case underWay <- struct{}{}:
			defer func() { <-underWay }()
			metrics.ServeHTTP(w, r)
		default:
			http.Error(w, "too many scrapes at once", http.StatusServiceUnavailable)
		}
	}
}
