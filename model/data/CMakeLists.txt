pkg_check_modules(exif REQUIRED IMPORTED_TARGET GLOBAL libexif)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8)
pkg_check_modules(png REQUIRED IMPORTED_TARGET GLOBAL libpng>=1.6)
pkg_check_modules(turbojpeg REQUIRED IMPORTED_TARGET GLOBAL libturbojpeg>=2.0)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
pkg_check_modules(zip REQUIRED IMPORTED_TARGET GLOBAL libzip)

target_sources(rumor_model PRIVATE
    array_loader.c bpe/added.c bpe/merges.c bpe/splitter.c bpe/vocabulary.c columns.c corpus.c
    corpus_files.c csv.c csv_scan.c data.c documents.c folder.c idx.c idx_loader.c image.c
    image_loader.c labels.c listing.c loader.c name.c npy.c npy_file.c number.c permutation.c
    scaling.c schema.c schema_json.c selection.c shard.c survey.c table_loader.c text_file.c
    text_source.c token_file.c token_stream.c tokenizer.c warnings.c wishes.c)
target_link_libraries(rumor_model PRIVATE ZLIB::ZLIB PkgConfig::exif PkgConfig::pcre2 PkgConfig::png
    PkgConfig::turbojpeg PkgConfig::utf8proc PkgConfig::zip)
