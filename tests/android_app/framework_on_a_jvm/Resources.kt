package android.content.res

class AssetManager(private val names: List<String>) {
    fun list(path: String): Array<String> = names.filter { path.isEmpty() }.toTypedArray()
}
