package aws

import (
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/auth"
	"github.com/aws/smithy-go/encoding/httpbinding"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"hansa/adapters"
)

// A reader sends GET and HEAD with the SDK's endpoint rules and signer, but not its client. That
// builds forty steps anew for each request, which is a third of all that a small download costs.
type reader struct {
	hc              *http.Client
	bucket          url.URL
	signer          *v4.Signer
	service, region string
}

func (c Cloud) newReader(ctx context.Context, hc *http.Client, bucket string) (*reader, error) {
	endpoint, err := s3.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, s3.EndpointParameters{
		Bucket: &bucket, Region: &c.Region, Endpoint: Optional(c.Config.Endpoint), ForcePathStyle: new(c.Config.Endpoint != ""),
		DisableS3ExpressSessionAuth: new(true),
	})
	if err != nil {
		return nil, adapters.Errorf(adapters.ErrInvalid, "bucket %s: %w", bucket, err)
	}
	ways, _ := auth.GetAuthOptions(&endpoint.Properties)
	i := slices.IndexFunc(ways, func(o *auth.Option) bool { return strings.HasSuffix(o.SchemeID, "sigv4") })
	if i < 0 {
		return nil, adapters.Errorf(adapters.ErrInvalid, "bucket %s takes no signature for one region", bucket)
	}
	r := &reader{hc: hc, bucket: endpoint.URI, signer: v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })}
	r.service, _ = smithyhttp.GetSigV4SigningName(&ways[i].SignerProperties)
	r.region, _ = smithyhttp.GetSigV4SigningRegion(&ways[i].SignerProperties)
	return r, nil
}

// send returns only a success.
func (r *reader) send(ctx context.Context, method, key string, header http.Header) (*http.Response, error) {
	const emptySHA256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	address := r.bucket
	address.Path = strings.TrimSuffix(address.Path, "/") + "/" + key
	address.RawPath = httpbinding.EscapePath(address.Path, false)
	header.Set("X-Amz-Content-Sha256", emptySHA256)
	header.Set("Accept-Encoding", "identity")
	req := (&http.Request{Method: method, URL: &address, Header: header}).WithContext(ctx)
	credentials, _ := Current(ctx)
	if err := r.signer.SignHTTP(ctx, credentials, req, emptySHA256, r.service, r.region, time.Now()); err != nil {
		return nil, err
	}
	resp, err := r.hc.Do(req)
	if err != nil || resp.StatusCode/100 == 2 {
		return resp, err
	}
	defer resp.Body.Close()
	var said struct{ Code, Message string }
	_ = xml.NewDecoder(io.LimitReader(resp.Body, 16<<10)).Decode(&said) // the status alone will do
	return nil, Portable(&smithyhttp.ResponseError{
		Response: &smithyhttp.Response{Response: resp},
		Err:      &smithy.GenericAPIError{Code: cmp.Or(said.Code, resp.Status), Message: said.Message},
	})
}

func (d *driver) Stat(ctx context.Context, key string) (adapters.Object, error) {
	if err := d.CheckKey(key); err != nil {
		return adapters.Object{}, err
	}
	resp, err := d.reader.send(ctx, http.MethodHead, key, http.Header{})
	if err != nil {
		return adapters.Object{}, d.explain(ctx, key, err)
	}
	return d.describe(key, max(resp.ContentLength, 0), resp.Header), resp.Body.Close()
}

func (d *driver) Open(ctx context.Context, obj adapters.Object, span adapters.Span) (io.ReadCloser, adapters.Object, error) {
	if err := d.CheckKey(obj.Key); err != nil {
		return nil, obj, err
	}
	header := http.Header{"X-Amz-Checksum-Mode": {"ENABLED"}}
	if obj.Version != "" {
		header.Set("If-Match", fmt.Sprintf(`"%s"`, obj.Version))
	}
	if bytes := span.Range(); bytes != "" {
		header.Set("Range", bytes)
	}
	resp, err := d.reader.send(ctx, http.MethodGet, obj.Key, header)
	if err != nil {
		if obj.Version == "" { // an object that was listed is more likely refused than missing
			err = d.explain(ctx, obj.Key, err)
		}
		return nil, obj, err
	}
	size, err := adapters.WholeSize(span.Offset, resp.ContentLength, resp.Header.Get("Content-Range"))
	now := d.describe(obj.Key, size, resp.Header)
	if d.seaweed() && now.Version == "" {
		err = adapters.ErrNotFound // it serves a directory as if it were an object
	}
	if err != nil {
		_ = resp.Body.Close()
		return nil, obj, err
	}
	return bodyChecksum(resp.Header).Verified(adapters.NetworkBody(resp.Body)), now, nil
}

func (d *driver) describe(key string, size int64, h http.Header) adapters.Object {
	obj := adapters.Object{
		Key: key, Size: size, Version: version(h.Get("Etag")), Type: h.Get("Content-Type"),
		Encoding: adapters.Encoding(strings.Join(h.Values("Content-Encoding"), ",")),
		Origin:   adapters.ParseSeconds(h.Get("X-Amz-Meta-" + adapters.OriginKey)),
	}
	obj.Modified, _ = smithyhttp.ParseTime(h.Get("Last-Modified")) // without it, only checksums show that a copy is current
	obj.Class, obj.Archived = classOf(h.Get("X-Amz-Storage-Class"), strings.Contains(h.Get("X-Amz-Restore"), "expiry-date"))
	obj.Archived = obj.Archived || h.Get("X-Amz-Archive-Status") != ""
	if d.hashesContent(h.Get("X-Amz-Server-Side-Encryption"), h.Get("X-Amz-Server-Side-Encryption-Customer-Algorithm")) {
		obj.MD5 = md5Of(obj.Version)
	}
	return obj
}
