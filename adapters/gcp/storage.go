package gcp

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/api/storage/v1"

	"hansa/adapters"
)

// This is Google's generated client. The library above it, cloud.google.com/go/storage, adds retries
// that the Store already makes, and a gRPC stack that costs every process 12 MB.

// Open returns the store of a Cloud Storage bucket.
func (c Cloud) Open(ctx context.Context, hc *http.Client, bucket string, source adapters.CredentialSource) (*adapters.Store, error) {
	root := adapters.URL{Scheme: "gs", Bucket: bucket}
	if err := checkNameable(root); err != nil {
		return nil, err
	}
	signed := Signed(hc)
	service, err := storage.NewService(ctx, option.WithHTTPClient(signed), option.WithoutAuthentication(), option.WithEndpoint(c.storageURL()+"/storage/v1/"))
	if err != nil {
		return nil, err
	}
	uploads := c.storageURL() + "/upload/storage/v1/b/" + bucket + "/o"
	return adapters.NewStore(root, &driver{service.Objects, bucket, signed, uploads}, source), nil
}

// Signed returns a client that sends the credential that an adapters.Session chose for the call.
func Signed(hc *http.Client) *http.Client {
	signed := *hc
	signed.Transport = transport{hc.Transport}
	return &signed
}

type transport struct{ next http.RoundTripper }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	req = req.Clone(ctx)
	if req.URL.Query().Get("alt") == "media" {
		req.Header.Set("Accept-Encoding", "gzip") // asks for the stored bytes, which the client cannot
	}
	req.Header.Set("Authorization", "Bearer "+adapters.CurrentCredential(ctx).Token)
	if t.next == nil {
		return http.DefaultTransport.RoundTrip(req)
	}
	return t.next.RoundTrip(req)
}

type driver struct {
	objects *storage.ObjectsService
	bucket  string
	hc      *http.Client
	uploads string // where resumable uploads start
}

func (d *driver) Close() error { return nil }

func (d *driver) Traits() adapters.Traits { return adapters.Traits{Headers: true, OrderedParts: true} }

func (d *driver) CheckKey(key string) error {
	if strings.ContainsAny(key, "\r\n") || strings.HasPrefix(key, ".well-known/acme-challenge/") {
		return adapters.Errorf(adapters.ErrInvalid, "Cloud Storage takes no line ends in names, and nothing in .well-known/acme-challenge/")
	}
	return adapters.CheckCloudKey(key)
}

// Portable gives an SDK error its kind and keeps only the service's own words.
func Portable(err error) error {
	apiErr, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return err
	}
	kind, words := adapters.StatusKind(apiErr.Code), adapters.Words(apiErr.Message)
	if words == "" {
		words = adapters.Words(http.StatusText(apiErr.Code) + " " + apiErr.Body)
	}
	if apiErr.Code == http.StatusBadRequest && strings.Contains(strings.ToLower(words), "crc32c") {
		kind = errChecksum
	}
	return adapters.Errorf(kind, "%s", words)
}

// errChecksum is damage on the way, for which Google has words but no code.
var errChecksum = adapters.Errorf(adapters.ErrUnavailable, "checksum mismatch")

// missing says no more of an object that is not there than that.
func missing(err error) error {
	if err = Portable(err); errors.Is(err, adapters.ErrNotFound) {
		return adapters.ErrNotFound
	}
	return err
}

// inHex respells one of Google's checksums.
func inHex(sum string) string {
	raw, _ := base64.StdEncoding.DecodeString(sum) // an empty one means none
	return hex.EncodeToString(raw)
}

func object(o *storage.Object) adapters.Object {
	created, _ := time.Parse(time.RFC3339, o.TimeCreated) // the zero time means unknown
	return adapters.Object{
		Key: o.Name, Size: int64(o.Size), Version: strconv.FormatInt(o.Generation, 10),
		Encoding: adapters.Encoding(o.ContentEncoding), Type: o.ContentType,
		Modified: created, Origin: adapters.ParseSeconds(o.Metadata[adapters.OriginKey]),
		MD5: inHex(o.Md5Hash), CRC32C: inHex(o.Crc32c), Class: coldClasses[o.StorageClass],
	}
}

var coldClasses = map[string]string{"NEARLINE": "nearline", "COLDLINE": "coldline", "ARCHIVE": "archive"}

func (d *driver) List(ctx context.Context, l adapters.Listing, page string, fn func(adapters.Object) error) (string, error) {
	if err := adapters.CheckCloudKey(l.Prefix); err != nil {
		return "", err
	}
	found, err := d.objects.List(d.bucket).Context(ctx).Prefix(l.Prefix).Delimiter(l.Delimiter()).PageToken(page).MaxResults(1000).
		Fields("nextPageToken,prefixes,items(name,size,generation,contentEncoding,timeCreated,metadata,md5Hash,crc32c,storageClass)").Do()
	if err = Portable(err); errors.Is(err, adapters.ErrNotFound) {
		return "", adapters.Errorf(adapters.ErrNotFound, "the bucket does not exist")
	} else if err != nil {
		return "", err
	}
	for _, prefix := range found.Prefixes {
		found.Items = append(found.Items, &storage.Object{Name: prefix})
	}
	for _, item := range found.Items {
		if err := fn(object(item)); err != nil {
			return "", err
		}
	}
	return found.NextPageToken, nil
}

func (d *driver) Stat(ctx context.Context, key string) (adapters.Object, error) {
	if err := adapters.CheckCloudKey(key); err != nil {
		return adapters.Object{}, err
	}
	found, err := d.objects.Get(d.bucket, key).Context(ctx).Do()
	if err != nil {
		return adapters.Object{}, missing(err)
	}
	return object(found), nil
}

// generation returns the one that an object is pinned to, or 0 for any.
func generation(obj adapters.Object) (int64, error) {
	number, err := strconv.ParseInt(obj.Version, 10, 64)
	if obj.Version != "" && (err != nil || number <= 0) {
		return 0, adapters.ErrChanged
	}
	return number, nil
}

func (d *driver) Open(ctx context.Context, obj adapters.Object, span adapters.Span) (io.ReadCloser, adapters.Object, error) {
	pinned, err := generation(obj)
	if err = cmp.Or(adapters.CheckCloudKey(obj.Key), err); err != nil {
		return nil, obj, err
	}
	call := d.objects.Get(d.bucket, obj.Key).Context(ctx)
	if pinned != 0 {
		call.IfGenerationMatch(pinned)
	}
	if span.Range() != "" {
		call.Header().Set("Range", span.Range())
	}
	resp, err := call.Download() //nolint:bodyclose // The caller does.
	if err != nil {
		return nil, obj, missing(err)
	}
	now := adapters.Object{
		Key: obj.Key, Size: resp.ContentLength, Version: resp.Header.Get("X-Goog-Generation"),
		Encoding: adapters.Encoding(resp.Header.Get("Content-Encoding")), Type: resp.Header.Get("Content-Type"),
	}
	if now.Version == obj.Version {
		now.CRC32C = obj.CRC32C
	}
	for sum := range strings.SplitSeq(strings.Join(resp.Header.Values("X-Goog-Hash"), ","), ",") {
		if crc, ok := strings.CutPrefix(strings.TrimSpace(sum), "crc32c="); ok {
			now.CRC32C = inHex(crc)
		}
	}
	body := adapters.NetworkBody(resp.Body)
	if resp.StatusCode == http.StatusPartialContent {
		now.Size, err = adapters.WholeSize(span.Offset, resp.ContentLength, resp.Header.Get("Content-Range"))
	} else {
		// Google may ignore the range of a gzip-encoded object.
		body = now.Checksum().Verified(body)
		_, err = io.CopyN(io.Discard, body, span.Offset)
	}
	if err != nil {
		_ = body.Close()
		return nil, obj, err
	}
	return body, now, nil
}

func (d *driver) Create(ctx context.Context, t adapters.Target, body *io.SectionReader) error {
	if err := d.CheckKey(t.Key); err != nil {
		return err
	}
	sum, err := adapters.Digest(adapters.NewCRC32C(), body)
	if err != nil {
		return err
	}
	about := described(t)
	about.Crc32c = base64.StdEncoding.EncodeToString(sum)
	// No chunks means one request, and no buffer of 16 MiB.
	call := d.objects.Insert(d.bucket, about).Context(ctx).Name(t.Key).Media(body, googleapi.ChunkSize(0), googleapi.ContentType(about.ContentType))
	if !t.Replace {
		call.IfGenerationMatch(0)
	}
	_, err = call.Do()
	return Portable(err)
}

func described(t adapters.Target) *storage.Object {
	return &storage.Object{Name: t.Key, ContentType: t.ContentType(), ContentEncoding: t.Encoding, Metadata: t.Metadata()}
}

func (d *driver) Copy(ctx context.Context, bucket string, obj adapters.Object, t adapters.Target) error {
	pinned, err := generation(obj)
	if err = cmp.Or(err, d.CheckKey(t.Key)); err != nil {
		return err
	}
	// With no attributes of its own it keeps the source's, and its CRC-32C shows it to be the same.
	call := d.objects.Rewrite(bucket, obj.Key, d.bucket, t.Key, new(storage.Object)).Context(ctx)
	if pinned != 0 {
		call.IfSourceGenerationMatch(pinned)
	}
	if !t.Replace {
		call.IfGenerationMatch(0)
	}
	for {
		progress, err := call.Do()
		if err != nil || progress.Done {
			return missing(err)
		}
		call.RewriteToken(progress.RewriteToken)
	}
}

func (d *driver) Delete(ctx context.Context, key string) error {
	if err := adapters.CheckCloudKey(key); err != nil {
		return err
	}
	return missing(d.objects.Delete(d.bucket, key).Context(ctx).Do())
}
