pkg_check_modules(exif REQUIRED IMPORTED_TARGET GLOBAL libexif)
pkg_check_modules(jpeg REQUIRED IMPORTED_TARGET GLOBAL libjpeg)
pkg_check_modules(onig REQUIRED IMPORTED_TARGET GLOBAL oniguruma)
pkg_check_modules(png REQUIRED IMPORTED_TARGET GLOBAL libpng>=1.6)
pkg_check_modules(tiff REQUIRED IMPORTED_TARGET GLOBAL libtiff-4)
pkg_check_modules(turbojpeg REQUIRED IMPORTED_TARGET GLOBAL libturbojpeg>=2.0)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
pkg_check_modules(webp REQUIRED IMPORTED_TARGET GLOBAL libwebp libwebpdemux)
pkg_check_modules(zip REQUIRED IMPORTED_TARGET GLOBAL libzip)

target_link_libraries(rumor_model PRIVATE ZLIB::ZLIB PkgConfig::exif PkgConfig::jpeg PkgConfig::onig
    PkgConfig::png PkgConfig::tiff PkgConfig::turbojpeg PkgConfig::utf8proc PkgConfig::webp
    PkgConfig::zip)
