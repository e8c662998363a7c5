package aws

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"hansa/adapters"
)

type answerFunc func(*http.Request) *http.Response

func (f answerFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r), nil }

func anyCredential(context.Context) (adapters.Credential, error) {
	return adapters.Credential{KeyID: "id", Secret: "secret"}, nil
}

func TestReadsGoWhereTheSDKSendsThem(t *testing.T) {
	var sent string
	hc := &http.Client{Transport: answerFunc(func(r *http.Request) *http.Response {
		scope, _, _ := strings.Cut(r.Header.Get("Authorization"), ",")
		sent = r.URL.Scheme + "://" + r.URL.Host + r.URL.EscapedPath() + " for " + strings.SplitN(scope, "/", 3)[2]
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Etag": {"v"}}, Body: http.NoBody}
	})}
	for bucket, cloud := range map[string]Cloud{
		"plain": {Region: "eu-west-1"}, "with.dots": {Region: "cn-north-1"}, "quick--euw1-az1--x-s3": {Region: "eu-west-1"},
		"own": {Config{Endpoint: "https://store.example/s3/"}, "local"},
	} {
		store, err := cloud.Open(t.Context(), hc, bucket, anyCredential)
		if err != nil {
			t.Fatal(err)
		}
		client := s3.New(s3.Options{
			Region: cloud.Region, BaseEndpoint: Optional(cloud.Config.Endpoint), UsePathStyle: cloud.Config.Endpoint != "",
			HTTPClient: hc, Credentials: Current, DisableS3ExpressSessionAuth: new(true),
		})
		for _, key := range []string{"a/b", "a b+c%20?#&=é", "/a//./../b"} {
			err := adapters.NewSession(anyCredential).Call(t.Context(), func(ctx context.Context) error {
				_, err := client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &bucket, Key: &key})
				return err
			})
			want := sent
			if _, ownErr := store.Stat(t.Context(), key); err != nil || ownErr != nil || sent != want {
				t.Errorf("got %s (%v), want %s (%v)", sent, ownErr, want, err)
			}
		}
	}
}

func TestReadsCheckTheChecksumThatComesWithThem(t *testing.T) {
	// The standard check values, for 123456789.
	for name, sum := range map[string]string{
		"Crc32": "y/Q5Jg==", "Crc32c": "4waSgw==", "Crc64nvme": "rosUhgp5mIg=",
		"Sha1": "98O8HYCOBHMq32eZZczDTKeuNEE=", "Sha256": "FeKw08M4keuw8e9gnsQZQgwg4yDOlMZfvIwzEkSOsiU=",
	} {
		for body, want := range map[string]error{"123456789": nil, "123456780": adapters.ErrDamaged} {
			hc := &http.Client{Transport: answerFunc(func(*http.Request) *http.Response {
				header := http.Header{"Etag": {"v"}, "X-Amz-Checksum-" + name: {sum}}
				return &http.Response{StatusCode: http.StatusOK, Header: header, ContentLength: 9, Body: io.NopCloser(strings.NewReader(body))}
			})}
			store, err := Cloud{Region: "eu-west-1"}.Open(t.Context(), hc, "bucket", anyCredential)
			if err != nil {
				t.Fatal(err)
			}
			r, err := store.Open(t.Context(), adapters.Object{Key: "key"}, 0)
			if err == nil {
				_, err = io.ReadAll(r)
			}
			if !errors.Is(err, want) {
				t.Errorf("%s of %s: got %v, want %v", name, body, err, want)
			}
		}
	}
}
