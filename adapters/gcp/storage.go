package gcp

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"cloud.google.com/go/storage"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"

	"hansa/adapters"
)

// Open returns the store of a Cloud Storage bucket.
func (c Cloud) Open(ctx context.Context, hc *http.Client, bucket string, source adapters.CredentialSource) (*adapters.Store, error) {
	root := adapters.URL{Scheme: "gs", Bucket: bucket}
	if err := checkNameable(root); err != nil {
		return nil, err
	}
	signed := Signed(hc)
	client, err := storage.NewClient(ctx,
		option.WithHTTPClient(signed),
		option.WithoutAuthentication(), // or the library asks the metadata server for credentials, with another client
		option.WithEndpoint(c.storageURL()+"/storage/v1/"),
		storage.WithJSONReads(),
		storage.WithDisabledClientMetrics())
	if err != nil {
		return nil, err
	}
	client.SetRetry(storage.WithPolicy(storage.RetryNever))
	uploads := c.storageURL() + "/upload/storage/v1/b/" + bucket + "/o"
	return adapters.NewStore(root, &driver{client, client.Bucket(bucket), signed, uploads}, source), nil
}

// Signed returns a client that sends the credential that an adapters.Session chose for the call.
func Signed(hc *http.Client) *http.Client {
	signed := *hc
	signed.Transport = transport{hc.Transport}
	return &signed
}

type transport struct{ next http.RoundTripper }

// downloadKey marks a download's context with whether its one request has been sent.
type downloadKey struct{}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	req = req.Clone(ctx)
	if used, ok := ctx.Value(downloadKey{}).(*atomic.Bool); ok {
		// The library reopens a broken download at once and without end. Stopping it leaves that to the
		// Store, which pauses, renews and gives up.
		if used.Swap(true) {
			return nil, io.ErrUnexpectedEOF
		}
		// This asks for the stored bytes. The library's ReadCompressed fails with its JSON API.
		req.Header.Set("Accept-Encoding", "gzip")
	}
	req.Header.Set("Authorization", "Bearer "+adapters.CurrentCredential(ctx).Token)
	if t.next == nil {
		return http.DefaultTransport.RoundTrip(req)
	}
	return t.next.RoundTrip(req)
}

type driver struct {
	client  *storage.Client
	bucket  *storage.BucketHandle
	hc      *http.Client
	uploads string // where resumable uploads start
}

func (d *driver) Close() error { return d.client.Close() }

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
	switch {
	case errors.Is(err, storage.ErrBucketNotExist):
		return adapters.Errorf(adapters.ErrNotFound, "the bucket does not exist")
	case errors.Is(err, storage.ErrObjectNotExist):
		return adapters.ErrNotFound
	case !ok:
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

// crcText takes 0 for none, as the library gives no other sign.
func crcText(crc uint32) string {
	if crc == 0 {
		return ""
	}
	return fmt.Sprintf("%08x", crc)
}

func object(attrs *storage.ObjectAttrs) adapters.Object {
	return adapters.Object{
		Key: cmp.Or(attrs.Name, attrs.Prefix), Size: attrs.Size, Version: strconv.FormatInt(attrs.Generation, 10),
		Encoding: adapters.Encoding(attrs.ContentEncoding), Type: attrs.ContentType,
		Modified: attrs.Created, Origin: adapters.ParseSeconds(attrs.Metadata[adapters.OriginKey]),
		MD5: hex.EncodeToString(attrs.MD5), CRC32C: crcText(attrs.CRC32C), Class: coldClasses[attrs.StorageClass],
	}
}

var coldClasses = map[string]string{"NEARLINE": "nearline", "COLDLINE": "coldline", "ARCHIVE": "archive"}

func (d *driver) List(ctx context.Context, l adapters.Listing, page string, fn func(adapters.Object) error) (string, error) {
	if err := adapters.CheckCloudKey(l.Prefix); err != nil {
		return "", err
	}
	query := &storage.Query{Prefix: l.Prefix, Delimiter: l.Delimiter(), Projection: storage.ProjectionNoACL}
	if err := query.SetAttrSelection([]string{"Name", "Size", "Generation", "ContentEncoding", "Created", "Metadata", "MD5", "CRC32C", "StorageClass"}); err != nil {
		return "", err
	}
	var items []*storage.ObjectAttrs
	next, err := iterator.NewPager(d.bucket.Objects(ctx, query), 1000, page).NextPage(&items)
	if err != nil {
		return "", Portable(err)
	}
	for _, attrs := range items {
		if err := fn(object(attrs)); err != nil {
			return "", err
		}
	}
	return next, nil
}

func (d *driver) Stat(ctx context.Context, key string) (adapters.Object, error) {
	if err := adapters.CheckCloudKey(key); err != nil {
		return adapters.Object{}, err
	}
	attrs, err := d.bucket.Object(key).Attrs(ctx)
	if err != nil {
		return adapters.Object{}, Portable(err)
	}
	return object(attrs), nil
}

func (d *driver) Open(ctx context.Context, obj adapters.Object, span adapters.Span) (io.ReadCloser, adapters.Object, error) {
	if err := adapters.CheckCloudKey(obj.Key); err != nil {
		return nil, obj, err
	}
	handle, err := pinned(d.bucket, obj)
	if err != nil {
		return nil, obj, err
	}
	r, err := handle.NewRangeReader(context.WithValue(ctx, downloadKey{}, new(atomic.Bool)), span.Offset, cmp.Or(span.Length, -1))
	if err != nil {
		return nil, obj, Portable(err)
	}
	// Google may ignore the range of a gzip-encoded object.
	if _, err := io.CopyN(io.Discard, r, span.Offset-r.Attrs.StartOffset); err != nil {
		_ = r.Close()
		return nil, obj, err
	}
	now := object(&storage.ObjectAttrs{
		Name: obj.Key, Size: r.Attrs.Size, Generation: r.Attrs.Generation, ContentEncoding: r.Attrs.ContentEncoding,
		ContentType: r.Attrs.ContentType, CRC32C: r.Attrs.CRC32C,
	})
	if now.Version == obj.Version {
		now.CRC32C = cmp.Or(now.CRC32C, obj.CRC32C) // the library drops that of an encoded object
	}
	return checkedBody{r}, now, nil
}

func pinned(bucket *storage.BucketHandle, obj adapters.Object) (*storage.ObjectHandle, error) {
	if obj.Version == "" {
		return bucket.Object(obj.Key), nil
	}
	generation, err := strconv.ParseInt(obj.Version, 10, 64)
	if err != nil || generation <= 0 {
		return nil, adapters.ErrChanged
	}
	return bucket.Object(obj.Key).If(storage.Conditions{GenerationMatch: generation}), nil
}

// checkedBody names the library's own verdict on a download, which has no exported type.
type checkedBody struct{ io.ReadCloser }

func (b checkedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && strings.Contains(err.Error(), "bad CRC on read") {
		err = adapters.ErrDamaged
	}
	return n, err
}

func (d *driver) target(t adapters.Target) *storage.ObjectHandle {
	if t.Replace {
		return d.bucket.Object(t.Key)
	}
	return d.bucket.Object(t.Key).If(storage.Conditions{DoesNotExist: true})
}

func (d *driver) Create(ctx context.Context, t adapters.Target, body *io.SectionReader) error {
	if err := d.CheckKey(t.Key); err != nil {
		return err
	}
	sum, err := adapters.Digest(adapters.NewCRC32C(), body)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w := d.target(t).NewWriter(ctx)
	w.ChunkSize = 0 // one request, and no buffer of 16 MiB
	w.ContentType, w.ContentEncoding, w.Metadata = t.ContentType(), t.Encoding, t.Metadata()
	w.CRC32C, w.SendCRC32C = binary.BigEndian.Uint32(sum), true
	// If the copy fails the checksum cannot match, so closing stores nothing.
	_, copyErr := adapters.Pour(w, body)
	return Portable(cmp.Or(w.Close(), copyErr))
}

func (d *driver) Copy(ctx context.Context, bucket string, obj adapters.Object, t adapters.Target) error {
	from, err := pinned(d.client.Bucket(bucket), obj)
	if err = cmp.Or(err, d.CheckKey(t.Key)); err != nil {
		return err
	}
	// With no attributes of its own it keeps the source's, and its CRC-32C shows it to be the same.
	_, err = d.target(t).CopierFrom(from).Run(ctx)
	return Portable(err)
}

func (d *driver) Delete(ctx context.Context, key string) error {
	if err := adapters.CheckCloudKey(key); err != nil {
		return err
	}
	return Portable(d.bucket.Object(key).Delete(ctx))
}
