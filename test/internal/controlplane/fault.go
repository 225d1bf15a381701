package controlplane

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Fault handles a request in place of the API server, which it may consult.
type Fault func(w http.ResponseWriter, r *http.Request, apiserver http.Handler)

// Refuse answers with an HTTP status code, in the API server's own format.
func Refuse(code int) Fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		status := apierrors.NewGenericServerResponse(code, r.Method, schema.GroupResource{}, "", "injected fault", 0, false).Status()
		status.APIVersion, status.Kind = "v1", "Status"
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(status) // The client may have left.
	}
}

// Throttle answers as the API server does when it is busy, or sets up a new CRD.
func Throttle(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
	w.Header().Set("Retry-After", "1")
	Refuse(http.StatusTooManyRequests)(w, r, apiserver)
}

// Hang says nothing until the client gives up.
func Hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	// Over HTTP/1 a hang-up is noticed only once the body has been read.
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// AfterEffect lets the request take effect, and then answers with fault. For
// example, AfterEffect(Hang) is a write that succeeds but times out.
func AfterEffect(fault Fault) Fault {
	return func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		apiserver.ServeHTTP(httptest.NewRecorder(), r)
		fault(w, r, apiserver)
	}
}
