package controlplane

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"sync"
	"testing"
)

// The API server believes these headers from a holder of the front proxy's certificate.
const (
	userHeader  = "X-Remote-User"
	groupHeader = "X-Remote-Group"
)

// A Proxy sits in front of the API server, recording requests and injecting
// faults. Callers keep their identity, so authorization is unchanged. Only
// kubeconfigs from the proxy's own [Endpoint] lead through it.
type Proxy struct {
	Endpoint

	upstream http.Handler

	mu       sync.Mutex
	requests []Request
	choose   func(Request) Fault
}

// A Request is one that reached the proxy.
type Request struct {
	Method string
	Path   string
	Query  url.Values
	User   string // from the client certificate, if any
}

// String returns the request line, as in "GET /api/v1/nodes/a".
func (r Request) String() string {
	return r.Method + " " + (&url.URL{Path: r.Path, RawQuery: r.Query.Encode()}).String()
}

// StartProxy starts a proxy that lasts until the test ends.
func (cp *ControlPlane) StartProxy(t testing.TB) *Proxy {
	t.Helper()
	target, err := url.Parse(cp.URL)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", netip.AddrPortFrom(cp.addr, 0).String())
	if err != nil {
		t.Fatal(err)
	}
	quiet := log.New(io.Discard, "", 0) // Tests make clients hang up on purpose.
	p := &Proxy{
		Endpoint: Endpoint{URL: "https://" + listener.Addr().String(), ca: cp.ca},
		upstream: &httputil.ReverseProxy{
			Transport: cp.ca.transport(t, cp.proxyCA.issueClient(t, "front-proxy")),
			ErrorLog:  quiet,
			Rewrite: func(r *httputil.ProxyRequest) {
				r.SetURL(target)
				if certs := r.In.TLS.PeerCertificates; len(certs) > 0 {
					r.Out.Header.Set(userHeader, certs[0].Subject.CommonName)
					r.Out.Header[groupHeader] = certs[0].Subject.Organization
				}
			},
		},
	}
	server := &httptest.Server{
		Listener:    listener,
		Config:      &http.Server{Handler: http.HandlerFunc(p.serve), ErrorLog: quiet},
		EnableHTTP2: true,
		TLS: &tls.Config{
			Certificates: cp.ca.issueServer(t, cp.addr).forTLS(),
			ClientCAs:    cp.ca.pool(),
			ClientAuth:   tls.VerifyClientCertIfGiven,
			NextProtos:   []string{"h2", "http/1.1"},
		},
	}
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections() // Close would wait for watches and hung requests.
		server.Close()
	})
	return p
}

// TakeRequests returns the requests that have arrived since it was last called.
func (p *Proxy) TakeRequests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	requests := p.requests
	p.requests = nil
	return requests
}

// Inject calls choose for each later request, to get its fault or nil.
// Calls to choose never overlap, so it may keep state; it must not call the proxy.
func (p *Proxy) Inject(choose func(Request) Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.choose = choose
}

// InjectAll applies fault to every later request. With nil, requests pass again.
func (p *Proxy) InjectAll(fault Fault) {
	p.Inject(func(Request) Fault { return fault })
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	if fault := p.record(r); fault != nil {
		fault(w, r, p.upstream)
		return
	}
	p.upstream.ServeHTTP(w, r)
}

func (p *Proxy) record(r *http.Request) Fault {
	request := Request{Method: r.Method, Path: r.URL.Path, Query: r.URL.Query()}
	if certs := r.TLS.PeerCertificates; len(certs) > 0 {
		request.User = certs[0].Subject.CommonName
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = append(p.requests, request)
	if p.choose == nil {
		return nil
	}
	return p.choose(request)
}
