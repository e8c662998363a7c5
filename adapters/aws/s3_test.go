package aws

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"hansa/adapters"
)

// AWS gives these answers and SeaweedFS does not, so they are played here.
func TestStatExplainsAWSRefusals(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		refuse := func(status int, code string) {
			w.WriteHeader(status)
			fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
		}
		prefix := r.URL.Query().Get("prefix")
		switch {
		case r.Header.Get("X-Amz-Security-Token") == "1":
			refuse(http.StatusBadRequest, "ExpiredToken")
		case strings.HasSuffix(r.URL.Path, "/far"):
			w.Header().Set("X-Amz-Bucket-Region", "us-west-2")
			refuse(http.StatusMovedPermanently, "PermanentRedirect")
		case r.Method == http.MethodHead || !strings.HasPrefix(prefix, "in/"):
			refuse(http.StatusForbidden, "AccessDenied")
		case prefix == "in/locked":
			fmt.Fprint(w, "<ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>in/locked</Key></Contents></ListBucketResult>")
		default:
			fmt.Fprint(w, "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>")
		}
	}))
	defer server.Close()
	issued := 0
	store, err := Cloud{Config{Endpoint: server.URL}, "eu-west-1"}.Open(t.Context(), server.Client(), "bucket", func(context.Context) (adapters.Credential, error) {
		issued++
		return adapters.Credential{KeyID: "id", Secret: "secret", Token: fmt.Sprint(issued)}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]error{
		"in/none": adapters.ErrNotFound, "in": adapters.ErrNotFound, "in/locked": adapters.ErrDenied, "out": adapters.ErrDenied, "in/far": adapters.ErrInvalid,
	} {
		if _, err := store.Stat(t.Context(), key); !errors.Is(err, want) || key == "in/far" && !strings.Contains(err.Error(), "us-west-2") {
			t.Errorf("%s: got %v, want %v", key, err, want)
		}
	}
	if issued != 2 {
		t.Errorf("%d credentials were issued, want the expired one and one more", issued)
	}
}

func TestListingsTellStorageClasses(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		restored := ""
		if r.Header.Get("X-Amz-Optional-Object-Attributes") == "RestoreStatus" {
			restored = "<RestoreStatus><RestoreExpiryDate>2030-01-01T00:00:00Z</RestoreExpiryDate></RestoreStatus>"
		}
		fmt.Fprint(w, "<ListBucketResult><IsTruncated>false</IsTruncated>")
		for i, class := range []string{"STANDARD", "GLACIER_IR", "DEEP_ARCHIVE", "GLACIER"} {
			fmt.Fprintf(w, "<Contents><Key>%d</Key><StorageClass>%s</StorageClass>%s</Contents>", i, class, map[int]string{3: restored}[i])
		}
		fmt.Fprint(w, "</ListBucketResult>")
	}))
	defer server.Close()
	store, err := Cloud{Config{Endpoint: server.URL}, "eu-west-1"}.Open(t.Context(), server.Client(), "bucket", func(context.Context) (adapters.Credential, error) {
		return adapters.Credential{KeyID: "id", Secret: "secret"}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	var got string
	err = store.List(t.Context(), "", func(o adapters.Object) error {
		got += fmt.Sprintf("%s=%v,", o.Class, o.Archived)
		return nil
	})
	if err != nil || got != "=false,glacier_ir=false,=true,=false," {
		t.Errorf("got %s, %v", got, err)
	}
}
