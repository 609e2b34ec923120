pkg_check_modules(exif REQUIRED IMPORTED_TARGET GLOBAL libexif)
pkg_check_modules(png REQUIRED IMPORTED_TARGET GLOBAL libpng>=1.6)
pkg_check_modules(turbojpeg REQUIRED IMPORTED_TARGET GLOBAL libturbojpeg>=2.0)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
pkg_check_modules(zip REQUIRED IMPORTED_TARGET GLOBAL libzip)

target_sources(rumor_model PRIVATE
    array_loader.c columns.c csv.c csv_scan.c data.c folder.c
    idx.c idx_loader.c image.c image_loader.c labels.c name.c
    npy.c npy_file.c number.c permutation.c loader.c
    scaling.c schema.c schema_json.c selection.c shard.c survey.c
    table_loader.c text_file.c warnings.c wishes.c
    corpus.c corpus_files.c documents.c token_file.c token_stream.c
    listing.c text_source.c tokenizer.c)
target_link_libraries(rumor_model PRIVATE ZLIB::ZLIB PkgConfig::exif PkgConfig::png
    PkgConfig::turbojpeg PkgConfig::utf8proc PkgConfig::zip)
